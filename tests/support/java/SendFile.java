import java.io.StringReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Takes a topic, a file and some sets of properties. Sends the file with each set, and prints how that went. */
public class SendFile {
    public static void main(String[] arguments) throws Exception {
        var record = new ProducerRecord<String, String>(arguments[0], Files.readString(Path.of(arguments[1])));
        for (int index = 2; index < arguments.length; index++) {
            var properties = new Properties();
            properties.load(new StringReader(arguments[index]));
            try (var producer = new KafkaProducer<String, String>(properties)) {
                producer.send(record).get();
                System.out.println("sent");
            } catch (java.util.concurrent.ExecutionException failure) {
                System.out.println(failure.getCause().getClass().getSimpleName());
            }
        }
    }
}
