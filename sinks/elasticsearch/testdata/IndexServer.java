import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.function.Function;

/** Lends a Java client to the Go tests: GET /INDEX gives the source of each document, one to a line. */
final class IndexServer {
    private IndexServer() {}

    static void serve(int port, Function<String, List<String>> sourcesIn) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
        server.setExecutor(Executors.newCachedThreadPool());
        server.createContext("/", exchange -> {
            String index = exchange.getRequestURI().getPath().substring(1);
            try {
                answer(exchange, 200, String.join("\n", sourcesIn.apply(index)));
            } catch (RuntimeException e) {
                answer(exchange, 500, e.toString());
            }
        });
        server.start();
    }

    private static void answer(HttpExchange exchange, int status, String text) throws IOException {
        exchange.sendResponseHeaders(status, 0);
        try (OutputStream body = exchange.getResponseBody()) {
            body.write(text.getBytes(StandardCharsets.UTF_8));
        }
    }
}
