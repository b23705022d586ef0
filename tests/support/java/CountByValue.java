import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;

/** A Kafka Streams application with a repartition topic and a changelog. Arguments: brokers, id, topic, state folder. */
public class CountByValue {
    public static void main(String[] arguments) throws Exception {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", arguments[1]);
        settings.put("state.dir", arguments[3]);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("dsl.store.suppliers.class", BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
        settings.put("commit.interval.ms", "100");

        CountDownLatch counted = new CountDownLatch(1);
        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream(arguments[2])
                .groupBy((key, value) -> value, Grouped.as("by-value"))
                .count(Materialized.as("totals"))
                .toStream()
                .foreach((key, count) -> counted.countDown());
        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        streams.start();
        boolean hasCounted = counted.await(150, TimeUnit.SECONDS);
        streams.close(Duration.ofSeconds(20));
        System.exit(hasCounted ? 0 : 1);
    }
}
