import java.io.IOException;
import java.net.InetAddress;
import java.util.ArrayList;
import java.util.List;
import org.elasticsearch.action.search.SearchResponse;
import org.elasticsearch.client.Client;
import org.elasticsearch.client.transport.TransportClient;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.common.transport.InetSocketTransportAddress;
import org.elasticsearch.search.SearchHit;

/** Reads indexes with the transport client of Elasticsearch 2. Its arguments are the node's port and its own. */
public final class Reader2 {
    private Reader2() {}

    public static void main(String[] args) throws IOException {
        // The node may still be starting.
        Settings settings = Settings.builder().put("client.transport.nodes_sampler_interval", "500ms").build();
        Client client = TransportClient.builder().settings(settings).build().addTransportAddress(
                new InetSocketTransportAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(args[0])));
        IndexServer.serve(Integer.parseInt(args[1]), index -> sourcesIn(client, index));
    }

    private static List<String> sourcesIn(Client client, String index) {
        List<String> sources = new ArrayList<>();
        if (!client.admin().indices().prepareExists(index).get().isExists()) {
            return sources;
        }
        client.admin().cluster().prepareHealth(index).setWaitForYellowStatus().get();
        client.admin().indices().prepareRefresh(index).get();
        SearchResponse found = client.prepareSearch(index).setSize(10_000).get();
        for (SearchHit hit : found.getHits()) {
            sources.add(hit.getSourceAsString());
        }
        if (found.getSuccessfulShards() < found.getTotalShards() || sources.size() < found.getHits().getTotalHits()) {
            throw new IllegalStateException("only a part of " + index + " was read");
        }
        return sources;
    }
}
