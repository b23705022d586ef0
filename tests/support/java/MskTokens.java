import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Takes a token that has the shape of Amazon MSK's, for one made-up key. It does not check the signature. */
public class MskTokens implements AuthenticateCallbackHandler {
    private static final String SHAPE = "https://kafka\\.eu-test-1\\.amazonaws\\.com/\\?Action=kafka-cluster%3AConnect"
        + "&.*X-Amz-Credential=MADEUP%2F.*X-Amz-Signature=[0-9a-f]{64}.*";

    record Token(String value, long lifetimeMs) implements OAuthBearerToken {
        public Set<String> scope() { return Set.of(); }

        public String principalName() { return "iam"; }

        public Long startTimeMs() { return null; }
    }

    public void handle(Callback[] callbacks) {
        for (Callback each : callbacks) {
            if (each instanceof OAuthBearerValidatorCallback check) {
                String url = new String(Base64.getUrlDecoder().decode(check.tokenValue()), StandardCharsets.UTF_8);
                if (url.matches(SHAPE)) check.token(new Token(check.tokenValue(), System.currentTimeMillis() + 900_000));
                else check.error("invalid_token", null, null);
            }
        }
    }

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

    public void close() {}
}
