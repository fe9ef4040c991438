package e2e

import (
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestJobMovesByABackupOnAServer(t *testing.T) {
	t.Parallel()
	for name, variable := range map[string]string{
		"hdfs": "WEIR_TEST_HDFS", "hdfs-3": "WEIR_TEST_HDFS_3", "s3": "WEIR_TEST_S3",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, env := testserver.Address(t, variable), []string{"AWS_EC2_METADATA_DISABLED=true"}
			if name == "s3" {
				env = append(env, "AWS_ENDPOINT_URL="+server, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test")
				server = "s3://weir"
			}
			backup := server + "/" + testserver.Name()
			from, to := newJob(t, wordTotals, env...), newJob(t, wordTotals, env...)
			from.write("in/1", "a b a\n")
			from.drain().exits(0)
			from.weir("backup", backup).exits(0)

			to.write("in/2", "b c\n")
			to.drain("--restore", backup+"-typo").exits(2, "--restore")
			to.drain("--restore", backup).exits(0)
			to.wantState(`{"word":"a","count":2}`, `{"word":"b","count":2}`, `{"word":"c","count":1}`)
		})
	}
}
