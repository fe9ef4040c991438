import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.GsonBuilder;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Scanner;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executors;

/**
 * Runs the tests' statements through Hive's own JDBC driver, so that no test has to start a JVM. The body of a request
 * is a statement. The reply is a JSON list of the columns' names and then the rows, or the driver's error with status 500.
 *
 * <p>Usage: JdbcGateway PORT JDBC-URL
 */
public final class JdbcGateway {
    private final String url;
    private final Queue<Connection> idle = new ConcurrentLinkedQueue<>();

    private JdbcGateway(String url) {
        this.url = url;
    }

    public static void main(String[] args) throws ClassNotFoundException, IOException {
        Class.forName("org.apache.hive.jdbc.HiveDriver");
        InetSocketAddress address = new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(args[0]));
        HttpServer server = HttpServer.create(address, 0);
        server.createContext("/", new JdbcGateway(args[1])::answer);
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
    }

    private void answer(HttpExchange exchange) throws IOException {
        int status = 200;
        String reply;
        try (Scanner body = new Scanner(exchange.getRequestBody(), UTF_8.name())) {
            reply = new GsonBuilder().disableHtmlEscaping().create().toJson(run(body.useDelimiter("\\A").next()));
        } catch (SQLException | RuntimeException e) {
            status = 500;
            reply = e.toString().split("\n\tat ")[0];
        }
        byte[] bytes = reply.getBytes(UTF_8);
        exchange.sendResponseHeaders(status, bytes.length);
        try (OutputStream out = exchange.getResponseBody()) {
            out.write(bytes);
        }
    }

    private List<String[]> run(String sql) throws SQLException {
        Connection connection = idle.poll();
        if (connection == null) {
            connection = DriverManager.getConnection(url, "weir", "secret");
        }
        try (Statement statement = connection.createStatement()) {
            return statement.execute(sql) ? read(statement.getResultSet()) : new ArrayList<>();
        } finally {
            idle.add(connection);
        }
    }

    private static List<String[]> read(ResultSet result) throws SQLException {
        String[] names = new String[result.getMetaData().getColumnCount()];
        for (int i = 0; i < names.length; i++) {
            names[i] = result.getMetaData().getColumnLabel(i + 1);
        }
        List<String[]> rows = new ArrayList<>();
        rows.add(names);
        while (result.next()) {
            String[] row = new String[names.length];
            for (int i = 0; i < row.length; i++) {
                row[i] = result.getString(i + 1);
            }
            rows.add(row);
        }
        return rows;
    }
}
