import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Executors;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Lets Go tests use HBase's own client without starting a JVM for each call. It serves HTTP on the loopback port that is
 * its argument. A request's path is a command, and each line of its body is an argument in base64, the table's name first.
 */
public final class Client {
  private final Connection connection;

  private Client(Connection connection) {
    this.connection = connection;
  }

  public static void main(String[] args) throws IOException {
    Client client = new Client(ConnectionFactory.createConnection(HBaseConfiguration.create()));
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
    server.createContext("/", client::serve);
    server.setExecutor(Executors.newCachedThreadPool());
    server.start();
  }

  private void serve(HttpExchange exchange) throws IOException {
    int status = 200;
    StringBuilder answer = new StringBuilder();
    try (Scanner lines = new Scanner(exchange.getRequestBody(), "US-ASCII");
        Admin admin = connection.getAdmin()) {
      List<byte[]> arguments = new ArrayList<>();
      while (lines.hasNextLine()) {
        arguments.add(Base64.getDecoder().decode(lines.nextLine()));
      }
      String command = exchange.getRequestURI().getPath().substring(1);
      if (command.equals("ready")) {
        admin.listNamespaceDescriptors();
      } else {
        TableName name = TableName.valueOf(arguments.remove(0));
        run(admin, command, name, arguments, answer);
      }
    } catch (Exception e) {
      status = 500;
      answer = new StringBuilder(e.toString());
    }
    exchange.sendResponseHeaders(status, 0);
    try (OutputStream out = exchange.getResponseBody()) {
      out.write(answer.toString().getBytes(StandardCharsets.UTF_8));
    }
  }

  private void run(Admin admin, String command, TableName name, List<byte[]> arguments, StringBuilder answer)
      throws Exception {
    try (Table table = connection.getTable(name)) {
      switch (command) {
        case "namespace":
          admin.createNamespace(NamespaceDescriptor.create(name.getNamespaceAsString()).build());
          break;
        case "create": // families
          TableDescriptorBuilder descriptor = TableDescriptorBuilder.newBuilder(name);
          arguments.forEach(family -> descriptor.setColumnFamily(ColumnFamilyDescriptorBuilder.of(family)));
          admin.createTable(descriptor.build());
          break;
        case "drop":
          admin.disableTable(name);
          admin.deleteTable(name);
          break;
        case "truncate":
          admin.disableTable(name);
          admin.truncateTable(name, true);
          break;
        case "disable":
          admin.disableTable(name);
          break;
        case "enable":
          admin.enableTable(name);
          break;
        case "split": // row
          admin.splitRegionAsync(admin.getRegions(name).get(0).getRegionName(), arguments.get(0)).get();
          break;
        case "expire": // family, seconds
          admin.modifyColumnFamily(name,
              ColumnFamilyDescriptorBuilder.newBuilder(arguments.get(0)).setTimeToLive((int) number(arguments.get(1))).build());
          break;
        case "put": // row, family, qualifier, timestamp, value
          table.put(new Put(arguments.get(0))
              .addColumn(arguments.get(1), arguments.get(2), number(arguments.get(3)), arguments.get(4)));
          break;
        case "delete": // row, family, timestamp
          table.delete(new Delete(arguments.get(0)).addFamily(arguments.get(1), number(arguments.get(2))));
          break;
        case "scan":
          if (admin.tableExists(name)) {
            scan(table, answer);
          }
          break;
        default:
          throw new IllegalArgumentException("no command " + command);
      }
    }
  }

  private static long number(byte[] text) {
    return Long.parseLong(Bytes.toString(text));
  }

  /** Appends a JSON object for each cell. */
  private static void scan(Table table, StringBuilder answer) throws IOException {
    Base64.Encoder base64 = Base64.getEncoder();
    try (ResultScanner rows = table.getScanner(new Scan())) {
      for (Result row : rows) {
        for (Cell cell : row.rawCells()) {
          byte[] column = CellUtil.makeColumn(CellUtil.cloneFamily(cell), CellUtil.cloneQualifier(cell));
          answer.append(String.format("{\"Row\":\"%s\",\"Column\":\"%s\",\"Value\":\"%s\",\"Timestamp\":%d}%n",
              base64.encodeToString(row.getRow()), base64.encodeToString(column),
              base64.encodeToString(CellUtil.cloneValue(cell)), cell.getTimestamp()));
        }
      }
    }
  }
}
