import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * A session cluster and its client. The arguments are Flink's settings, as name=value. For each path on standard input
 * it runs that SQL script, as Flink's SQL client would, and prints the id of the job.
 */
public class FlinkSession {
    private static final Pattern SET = Pattern.compile("SET '(.*)' = '(.*)'");

    public static void main(String[] arguments) {
        try {
            Configuration settings = new Configuration();
            for (String argument : arguments) {
                String[] pair = argument.split("=", 2);
                settings.setString(pair[0], pair[1]);
            }
            var cluster = new MiniClusterConfiguration.Builder().setConfiguration(settings).setNumSlotsPerTaskManager(8);
            new MiniCluster(cluster.build()).start();
            settings.setString("execution.target", "remote");
            BufferedReader paths = new BufferedReader(new InputStreamReader(System.in));
            for (String path; (path = paths.readLine()) != null; ) {
                System.out.println(run(Files.readString(Path.of(path)), settings).getJobClient().get().getJobID());
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    private static TableResult run(String script, Configuration settings) {
        String[] statements = script.replaceAll("(?m)^--.*$", "").strip().split(";\\n|;$");
        Configuration own = new Configuration(settings);
        for (Matcher set = SET.matcher(script); set.find(); ) {
            own.setString(set.group(1), set.group(2));
        }
        TableEnvironment tables = TableEnvironment.create(own);
        TableResult result = null;
        for (String statement : statements) {
            if (!SET.matcher(statement.strip()).matches()) {
                result = tables.executeSql(statement);
            }
        }
        return result;
    }
}
