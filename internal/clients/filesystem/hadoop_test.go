package filesystem_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

var hadoops = map[string]newPlace{"hdfs": onHDFS, "hdfs-3": onHDFS3}

// eachHadoopInTurn is for tests that set the environment.
func eachHadoopInTurn(t *testing.T, test func(t *testing.T, p *place)) {
	for name, newPlace := range hadoops {
		t.Run(name, func(t *testing.T) { test(t, newPlace(t)) })
	}
}

// fsShell runs the client of the Hadoop that the place is on.
func (p *place) fsShell(input string, args ...string) string {
	var java, jars string
	if "hdfs://"+p.direct == os.Getenv("WEIR_TEST_HDFS_3") {
		java, jars = testserver.Address(p, "WEIR_TEST_HADOOP_3_JAVA"), testserver.Address(p, "WEIR_TEST_HADOOP_3_JARS")
	} else {
		java, jars = testserver.Address(p, "WEIR_TEST_HADOOP_JAVA"), testserver.Address(p, "WEIR_TEST_HADOOP_JARS")
	}
	classes := hadoopConfiguration(p) + string(filepath.ListSeparator) + filepath.Join(jars, "*")
	options := []string{"-XX:TieredStopAtLevel=1", "-cp", classes, "org.apache.hadoop.fs.FsShell", "-Ddfs.replication=1"}
	command := exec.CommandContext(p.Context(), java, append(options, args...)...)
	var log strings.Builder
	command.Stdin, command.Stderr = strings.NewReader(input), &log
	output, err := command.Output()
	if err != nil {
		p.Fatalf("%v: %v\n%s", args, err, &log)
	}
	return string(output)
}

func TestWhatHadoopWritesAndAppendsIsRead(t *testing.T) {
	eachPlace(t, hadoops, func(t *testing.T, p *place) {
		p.unproxied()
		r := p.reading("")
		p.fsShell(numbers(1, 400_000), "-Ddfs.blocksize=1048576", "-put", "-", p.url+"/log")
		expect(t, r.drain(), numbers(1, 400_000))
		p.fsShell("more\n", "-appendToFile", "-", p.url+"/log")
		expect(t, r.drain(), "more\n")
	})
}

func TestHadoopReadsWhatIsWritten(t *testing.T) {
	eachPlace(t, hadoops, func(t *testing.T, p *place) {
		p.unproxied()
		w := p.writing()
		w.step.Compression, w.step.PartitionBy = "gzip", []string{"p"}
		want := strings.ReplaceAll(w.deliverMany(3), `"p":"a:b",`, "") // that field is in the path
		expect(t, p.fsShell("", "-text", p.url+"/p=a%3Ab/*"), want)
	})
}

func TestALineInAFileThatIsStillOpenWaitsForItsEnd(t *testing.T) {
	eachPlace(t, hadoops, func(t *testing.T, p *place) {
		client := hdfsClient(t, p.direct)
		_, folder := p.connect()
		file, err := client.Create(folder + "/log")
		must(t, err)
		_, err = io.WriteString(file, "one\ntw")
		must(t, errors.Join(err, file.Hsync()))
		r := p.reading("")
		expect(t, r.drain(), "one\n")
		_, err = io.WriteString(file, "o\nthree")
		must(t, errors.Join(err, closeInHDFS(file)))
		expect(t, strings.Fields(r.drain()), []string{"two", "three"})
	})
}

func TestAFolderOfMoreThanAPageIsListedWhole(t *testing.T) {
	eachPlace(t, hadoops, func(t *testing.T, p *place) {
		client := hdfsClient(t, p.direct)
		system, folder := p.unproxied().connect()
		for n := 1; n <= 1001; n++ {
			must(t, client.Mkdir(fmt.Sprint(folder, "/", n), 0o755))
			if n >= 1000 {
				listed := 0
				must(t, system.List(folder, "", func(filesystem.Entry) { listed++ }))
				expect(t, listed, n)
			}
		}
	})
}

func hadoopConfiguration(t testing.TB, settings ...string) (dir string) {
	text := "<configuration>"
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", name, value)
	}
	dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "core-site.xml"), []byte(text+"</configuration>"), 0o600))
	return dir
}

func configureHadoop(t *testing.T, settings ...string) {
	t.Setenv("HADOOP_CONF_DIR", hadoopConfiguration(t, settings...))
}

func TestANameServiceIsReachedWhileEitherNameNodeIsDown(t *testing.T) {
	eachHadoopInTurn(t, func(t *testing.T, p *place) {
		p.put("file", "a\n")
		_, folder := p.connect()
		proxies := []*testserver.Proxy{p.proxy, testserver.NewProxy(t, p.direct)}
		configureHadoop(t, "fs.defaultFS=hdfs://main", "dfs.nameservices=main", "dfs.ha.namenodes.main=a,b",
			"dfs.namenode.rpc-address.main.a="+proxies[0].Address(), "dfs.namenode.rpc-address.main.b="+proxies[1].Address())
		for i, url := range []string{"hdfs://main", "hdfs://"} {
			proxies[i].Down()
			p.url = url + folder
			expect(t, p.reading("").drain(), "a\n")
			proxies[i].Up()
		}
	})
}

func TestHadoopUserNameChoosesTheUser(t *testing.T) {
	eachHadoopInTurn(t, func(t *testing.T, p *place) {
		t.Setenv("HADOOP_USER_NAME", "guest")
		if err := p.writing().deliver(`{"n":1}`); !spi.IsFatal(err) || !strings.Contains(err.Error(), "the user guest") {
			t.Errorf("got %v", err)
		}
	})
}

func TestKerberosIsRefusedWithTheWayOn(t *testing.T) {
	configureHadoop(t, "hadoop.security.authentication=kerberos")
	p := &place{TB: t, url: fmt.Sprintf("hdfs://127.0.0.1:%d/in", testserver.FreePort(t))}
	if _, err := p.reading("").start(spi.Follow); !spi.IsFatal(err) || !strings.Contains(err.Error(), "HADOOP_TOKEN_FILE_LOCATION") {
		t.Errorf("got %v", err)
	}
}
