import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.kafka.common.utils.Exit;
import org.apache.kafka.tools.TopicCommand;

/** Runs the class behind kafka-topics.sh for each line of a file, in one JVM. Tabs part a line's arguments. */
public class KafkaTopics {
    public static void main(String[] arguments) throws Exception {
        Exit.setExitProcedure((status, message) -> {
            if (status != 0) Runtime.getRuntime().halt(status);
        });
        for (String line : Files.readAllLines(Path.of(arguments[0]))) TopicCommand.main(line.split("\t"));
    }
}
