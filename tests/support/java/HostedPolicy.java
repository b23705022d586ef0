import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** A rented cluster's rules, chosen by the start of a topic's name. Its refusals name no setting and no limit. */
public class HostedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        Map<String, String> config = topic.configs();
        boolean refused = topic.topic().contains("closed-")
            || topic.topic().contains("capped-") && (
                Long.parseLong(config.getOrDefault("max.message.bytes", "0")) > 8388608
                || Long.parseLong(config.getOrDefault("retention.ms", "0")) > 1209600000
                || config.containsKey("segment.ms")
                || config.containsKey("segment.bytes"));
        if (refused) throw new PolicyViolationException("not on this plan");
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
