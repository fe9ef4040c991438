// Runs a job file on a node as a batch job, shows its output, and exits with its code. It needs Java 11 or later:
//
//   weir node &
//   export WEIR_SERVER=$(cat .weir/address) WEIR_TOKEN=$(cat .weir/token)
//   java examples/submit/Submit.java examples/wordcount/job.yaml

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.InputStream;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

public class Submit {
    static final String SERVER = System.getenv("WEIR_SERVER"), TOKEN = System.getenv("WEIR_TOKEN");
    static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    public static void main(String[] args) throws Exception {
        if (args.length != 1 || SERVER == null || TOKEN == null) {
            System.err.println("Set WEIR_SERVER and WEIR_TOKEN, and name one job file.");
            System.exit(2);
        }
        Path file = Path.of(args[0]).toAbsolutePath().normalize();
        String name = file.getFileName().toString().replaceFirst("\\.ya?ml$", "");
        String query = "?mode=once&name=" + escape(name) + "&dir=" + escape(file.getParent().toString());
        String job = text(send(request("/api/jobs" + query).header("Content-Type", "application/yaml").POST(BodyPublishers.ofFile(file))));
        String path = "/api/jobs/" + escape(field(job, "name"));

        // The output ends when the run does. If it is cut off, this throws.
        send(request(path + "/output?run=" + escape(field(job, "run_id")))).transferTo(System.out);

        job = text(send(request(path)));
        System.err.println(field(job, "name") + " " + field(job, "state") + " " + field(job, "error"));
        System.exit(Integer.parseInt(field(job, "exit_code")));
    }

    static HttpRequest.Builder request(String path) {
        return HttpRequest.newBuilder(URI.create(SERVER + path)).header("Authorization", "Bearer " + TOKEN);
    }

    static InputStream send(HttpRequest.Builder request) throws Exception {
        HttpResponse<InputStream> response = CLIENT.send(request.build(), BodyHandlers.ofInputStream());
        if (response.statusCode() != 200) {
            System.err.print(text(response.body()));
            System.exit(response.statusCode() == 422 ? 2 : 1);
        }
        return response.body();
    }

    static String text(InputStream body) throws Exception {
        return new String(body.readAllBytes(), UTF_8);
    }

    static String escape(String text) {
        return URLEncoder.encode(text, UTF_8).replace("+", "%20");
    }

    // This keeps the example to one file; a real program uses its JSON library.
    static String field(String json, String name) {
        Matcher match = Pattern.compile("\"" + name + "\":(?:\"((?:[^\"\\\\]++|\\\\.)*+)\"|(\\d+))").matcher(json);
        return !match.find() ? "" : match.group(1) != null ? match.group(1) : match.group(2);
    }
}
