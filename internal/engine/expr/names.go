package expr

import (
	"fmt"
	"regexp"
	"slices"
	"time"
)

// otherNames has what to write for the functions of SQL, Python and expr-lang. Those with nothing to write are here
// because they would pass for a misspelling of a function that means something else.
var otherNames = func() map[string]string {
	names := map[string]string{}
	for same, others := range map[string][]string{
		"a ?? b":                          {"coalesce", "ifnull", "nvl", "default"},
		"c ? a : b":                       {"iif", "iff", "when", "case"},
		"a == b ? null : a":               {"nullif"},
		"x == null":                       {"isnull", "is_nil"},
		"len(x)":                          {"length", "char_length", "strlen", "size", "cardinality"},
		"lower(text)":                     {"lcase", "to_lower", "lowercase", "to_lower_case"},
		"upper(text)":                     {"ucase", "to_upper", "uppercase", "to_upper_case"},
		"trim(text)":                      {"strip", "btrim"},
		"substring(text, start, length)":  {"substr"},
		"text startsWith prefix":          {"starts_with", "has_prefix"},
		"text endsWith suffix":            {"ends_with", "has_suffix"},
		"text matches pattern":            {"regexp_like", "rlike", "regexp_matches"},
		"regexp_find(text, pattern)":      {"regexp_extract_all"},
		"string(x)":                       {"str", "to_string"},
		"number(x)":                       {"to_number"},
		"pow(x, y)":                       {"power"},
		"x % y":                           {"mod"},
		"log(x)":                          {"ln"},
		"ceil(x)":                         {"ceiling"},
		"min(a, b)":                       {"least"},
		"max(a, b)":                       {"greatest"},
		"unique(list)":                    {"uniq", "array_distinct"},
		"from_json(text)":                 {"parse_json", "json_parse"},
		"to_base64(text)":                 {"base64", "base64_encode", "b64encode"},
		"from_base64(text)":               {"unbase64", "base64_decode", "b64decode"},
		"in_cidr(address, range)":         {"cidr_match", "cidr", "ip_in_range", "in_subnet"},
		"parse_url(text)":                 {"url_parse"},
		"join(list, separator)":           {"concat_ws"},
		"now()":                           {"current_timestamp"},
		"parse_time(text, layout)":        {"to_timestamp", "strptime", "str_to_date"},
		"format_time(time, layout)":       {"date_format", "strftime"},
		`truncate_time(time, "day")`:      {"date", "to_date", "date_trunc", "time_trunc", "timestamp_trunc"},
		`in_zone(time, "Europe/Paris")`:   {"from_utc_timestamp", "at_timezone", "to_timezone"},
		"it in the `into` of `aggregate`": {"avg", "stddev", "quantile", "min_by", "max_by", "distinct", "approx_distinct"},
		"": {
			"sign", "sqr", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "flat", "years", "months", "days", "hours", "minutes",
			"weekdays", "nan", "nano", "lowest", "key", "value", "trim_left", "trim_right", "logb",
		},
	} {
		for _, other := range others {
			names[other] = same
		}
	}
	return names
}()

var (
	callSyntax = regexp.MustCompile(`^\s*(\w+)\(.*\)`)
	// Many fields have a - or a / in their name, or words such as `in`.
	operatorSyntax = regexp.MustCompile(`[+*%?<>=|\[]|\s[-/]\s|&&`)
)

// CheckKey refuses an expression that was written where a key's field belongs. Under a header, which stops the job if
// it lacks a column, it lets through what may well be a column's name, such as `Profit / Loss` or sum(x).
func CheckKey(name string, headed bool) error {
	var function string
	if call := callSyntax.FindStringSubmatch(name); call != nil {
		function = call[1]
	}
	if function == "" && !operatorSyntax.MatchString(name) || headed && slices.Contains([]string{"", "sum", "min", "max"}, function) {
		return nil
	}
	if _, err := Compile(name, time.UTC); err != nil && (headed || otherNames[function] == "") {
		return nil
	}
	return fmt.Errorf("%q is an expression, and a key is made of fields; name it in an earlier step, as in `set: {key: %[1]q}`, "+
		"or use `rename` there for a field that is called so", name)
}
