package formats

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/formats/internal/token"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func TestAccessLogFindsTheClientOrNamesThePrefix(t *testing.T) {
	const refused = ""
	reading := planReading(t, spi.ReadOptions{Format: "access_log"})
	for head, want := range map[string]string{
		"198.51.100.4 - Mary Ann Evans":                      "198.51.100.4,Mary Ann Evans",
		"198.51.100.4 - - -":                                 "198.51.100.4,",
		"198.51.100.4 ident mary":                            "198.51.100.4,mary",
		"198.51.100.4:5120 - -":                              "198.51.100.4:5120,",
		"gate.example.org - Mary Evans":                      "gate.example.org,Mary Evans",
		"4.100.51.198.in.example.org - -":                    "4.100.51.198.in.example.org,",
		"unix: - -":                                          "unix:,",
		"[2001:db8::4] - -":                                  "[2001:db8::4],",
		"2001:db8:xxxx:: - -":                                "2001:db8:xxxx::,",
		"198.51.100.4 - - shop.test":                         "198.51.100.4,",
		"198.51.100.4 - [198.51.100.4] - mary":               "198.51.100.4,mary",
		"34600 - -":                                          "34600,",
		"198.51.100.4, 10.0.0.1,10.0.0.2 - mary":             "198.51.100.4,mary",
		"198.51.100.4, unknown - -":                          "198.51.100.4,",
		"shop.test:443 198.51.100.4 - -":                     "198.51.100.4,",
		"shop.test shop.test:80 2001:db8::4 - Mary Evans":    "2001:db8::4,Mary Evans",
		"Mar  3 09:00:01 10.0.0.9 httpd[7]: 192.0.2.4 - -":   "192.0.2.4,",
		"<190>1 2024-03-03T09:00:01Z h web 7 - - ::1 - -":    "::1,",
		"proxy-1  | 198.51.100.4, 10.0.0.1 - -":              "198.51.100.4,",
		"2024-03-03T09:00:01.5Z stdout F 198.51.100.4 - bob": "198.51.100.4,bob",
		"[pod/web-0/nginx] 198.51.100.4 - -":                 "198.51.100.4,",
		"logs/site.log.1:198.51.100.4 - -":                   "198.51.100.4,",
		"site.log:17:198.51.100.4, 10.0.0.1 - -":             "198.51.100.4,",

		"site.log:2001:db8::4 - -":                          refused,
		"site.log:gate.example.org - -":                     refused,
		"site.log-198.51.100.4 - -":                         refused,
		"web,198.51.100.4 - -":                              refused,
		"web-1 | \x1b[0m198.51.100.4 - -":                   refused,
		"web-1 | gate.example.org - -":                      refused,
		"shop.test gate.example.org - mary":                 refused,
		"shop.test 198.51.100.4 -":                          refused,
		"10.0.0.1 198.51.100.4 - -":                         refused,
		"10.0.0.1 - 198.51.100.4 - -":                       refused,
		"10.0.0.1 shop.test 198.51.100.4 - -":               refused,
		"gate.example.org - 203.0.113.6 - x":                refused,
		"web: message repeated 4 times: [ 198.51.100.4 - -": refused,
	} {
		got := readAll(t, reading, everything, head+` [03/Mar/2024:09:00:01 +0000] "GET / HTTP/2.0" 200 9`, nil)
		if want == refused {
			if len(got.dead) != 1 || !strings.Contains(got.dead[0], fmt.Sprintf("prefix in %q", head)) {
				t.Errorf("%s gives %q", head, got)
			}
			continue
		}
		client, user, _ := strings.Cut(want, ",")
		start := fmt.Sprintf(`1 {"client":%q,"user":%s,`, client, token.Value(user))
		if len(got.records) != 1 || !strings.HasPrefix(got.records[0], start) {
			t.Errorf("%s gives %q, want %s", head, got, start)
		}
	}
	docker := `{"log":"::1 - - [03/Mar/2024:09:00:01 +0000] \"GET / HTTP/1.1\" 200 9\n","stream":"stdout"}`
	runReadCases(t, "access_log", []readCase{{name: "Docker", input: docker, dead: []string{"1! field: log"}}})
}

func TestLogfmt(t *testing.T) {
	runReadCases(t, "logfmt", []readCase{
		{name: "values", input: "a=1 b=\"x y\"\tc= d=\"\" e url=/p?q=1&r=2 a=2\r\n\n\uFEFFhttp.path=C:\\tmp\n",
			want: []string{"1 {'a':'2','b':'x y','c':null,'d':'','e':true,'url':'/p?q=1&r=2'}", `3 {'http.path':'C:\\tmp'}`}},
		{name: "escapes", input: `json="\"\n\ud83d\ude00" go="\x41\a" loose="C:\dir \"x\""`,
			want: []string{`1 {'json':'\'\n😀','go':'A\u0007','loose':'C:\\dir \'x\''}`}},
		{name: "projection", fields: []string{"b", "a"}, input: "a=1 x=2\nb=3\n", want: []string{"1 {'a':'1','b':null}", "2 {'a':null,'b':'3'}"}},
		{name: "other lines", input: "panic: oh no\na=\"x\nb=\"x\"y\n09:00:01 app: a=1\n=1\n{\"a\":\"=\"}\na=\xff\n",
			dead: []string{"1! has none", "2! not closed", "3! text follows", "4! prefix", "5! not a pair", "6! not a pair", "7! `encoding`"}},
	})
}

func TestWrittenLogfmtReadsBack(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(9, 9)), []string{"", " ", "=", `"`, `\`, "\n", "\r", "\t", "\u00a0", "x", "中"}
	checkReadsBack(t, spi.WriteOptions{Format: "logfmt"}, spi.ReadOptions{Format: "logfmt"}, randomRows(random, pieces))

	writing, _ := spi.WriteOptions{Format: "logfmt"}.Plan(&spi.Planner{})
	removed := blockOf("n", record.Int(1))
	removed.Removed = true
	var reason error
	got := writing.NewEncoder().Append(nil, blockOf("a b", record.Int(1)), func(_ int, err error) { reason = err })
	if got = writing.NewEncoder().Append(got, removed, nil); string(got) != "n=1 _deleted=true\n" || reason == nil {
		t.Errorf("got %q and %v", got, reason)
	}
}

// syslogOutcome returns each message's fields that are not null, and then the dead letters.
func syslogOutcome(t *testing.T, reading *spi.Reading, input string) string {
	t.Helper()
	checkCutsChangeNothing(t, reading, everything, input, 10)
	got := readAll(t, reading, everything, input, nil)
	var parts []string
	for _, line := range got.records {
		value, _ := record.ParseJSON(line[strings.IndexByte(line, '{'):])
		for _, field := range value.Fields() {
			if !field.Value.IsNull() {
				parts = append(parts, field.Name+"="+string(field.Value.AppendText(nil, time.UTC)))
			}
		}
	}
	return strings.Join(append(parts, got.dead...), "|")
}

func TestSyslog(t *testing.T) {
	freezeClock(t, time.Date(2025, time.January, 10, 0, 0, 0, 0, time.UTC))
	planner := &spi.Planner{Zone: time.FixedZone("", 3600)}
	reading, _ := spi.ReadOptions{Format: "syslog", MaxRecord: 200}.Plan(planner)
	const user = "facility=user|severity=6|level=info|"
	counted := func(message string) string { return fmt.Sprint(len(message), " ", message) }
	for input, want := range map[string]string{
		"<86>Jan  5 08:00:01 db1 sshd[77]: in: ok\r\n":      "time=2025-01-05T07:00:01Z|host=db1|app=sshd|pid=77|facility=authpriv|severity=6|level=info|message=in: ok",
		"Dec 31 23:59:59 db1 kernel: [ 1.5]  up":            "time=2024-12-31T22:59:59Z|host=db1|app=kernel|message=[ 1.5]  up",
		"Jan 05 08:00:01.25 fe80:: last message repeated":   "time=2025-01-05T07:00:01.25Z|host=fe80::|message=last message repeated",
		"Jan 5 2020 08:00:01: %FW-6-1: built":               "time=2020-01-05T07:00:01Z|app=%FW-6-1|message=built",
		"<14>Jan  5 08:00:01 cron[9]:go":                    "time=2025-01-05T07:00:01Z|app=cron|pid=9|" + user + "message=go",
		"2024-06-01T10:00:00.123456-04:00 db1 a/b[1]: x\n":  "time=2024-06-01T14:00:00.123456Z|host=db1|app=a/b|pid=1|message=x",
		"2024-06-01 10:00:00 db1 app:":                      "time=2024-06-01T09:00:00Z|host=db1|app=app|message=",
		"<14>1 more try\x00":                                user + "message=1 more try",
		"<14>a\r<14>b\r\n<14>c\r":                           user + "message=a|" + user + "message=b|" + user + "message=c",
		"<14>1 - - - - - -":                                 user + "message=",
		"<14>1 2024-06-01T10:00:00Z h a 1 M - \uFEFF- [é]":  "time=2024-06-01T10:00:00Z|host=h|app=a|pid=1|msgid=M|" + user + "message=- [é]",
		"<14>1 - host app web.1 - State changed":            "host=host|app=app|pid=web.1|" + user + "message=State changed",
		`<14>1 - - - - - [a@1 x="\"\]\n" x="]"][b] [c]`:     user + `data={"a@1":{"x":["\"]\\n","]"]},"b":{}}|message=[c]`,
		counted("<14>a\n b\n") + counted("<14>é") + "<14>c": user + "message=a\n b|" + user + "message=é|" + user + "message=c",
	} {
		if got := syslogOutcome(t, reading, input); got != want {
			t.Errorf("%q gives\n%s, want\n%s", input, got, want)
		}
	}
	for input, want := range map[string]string{
		"\tat Main.run": "starts with a priority", "<192>x": "no priority", "Feb 30 08:00:01 h a: x": "Feb 30",
		"<14>1 - h a": "MSGID", `<14>1 - - - - - [a x=1]`: "structured data", "20 <14>short": "11 bytes before",
		counted("<14>"+strings.Repeat("<14>x\n", 60)) + "<14>next": user + "message=next|1! the record is longer",
	} {
		if got := syslogOutcome(t, reading, input); !strings.Contains(got, want) || strings.Count(got, "! ") != 1 {
			t.Errorf("%q gives %s, want %s", input, got, want)
		}
	}
}

func freezeClock(t *testing.T, at time.Time) {
	t.Helper()
	timetext.Freeze(&at)
	t.Cleanup(func() { timetext.Freeze(nil) })
}
