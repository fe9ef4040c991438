package expr

import (
	"regexp"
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
		"now()":                           {"current_timestamp"},
		"parse_time(text, layout)":        {"to_timestamp", "strptime", "str_to_date"},
		"format_time(time, layout)":       {"date_format", "strftime"},
		`truncate_time(time, "day")`:      {"date_trunc", "time_trunc", "timestamp_trunc"},
		`in_zone(time, "Europe/Paris")`:   {"from_utc_timestamp", "at_timezone", "to_timezone"},
		"it in the `into` of `aggregate`": {"avg", "stddev", "quantile", "min_by", "max_by", "distinct", "approx_distinct"},
		"": {
			"sign", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "flat", "years", "months", "days", "hours", "minutes",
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
	callSyntax = regexp.MustCompile(`^\s*\w+\(.*\)`)
	// Many fields have a - or a / in their name, or words such as `in`.
	operatorSyntax = regexp.MustCompile(`[+*%?<>=\[]|\s[-/]\s|&&|\|\|`)
)

// Resembles reports whether what was written as a field's name is an expression, and whether that starts with a call.
func Resembles(name string) (expression, call bool) {
	call = callSyntax.MatchString(name)
	if !call && !operatorSyntax.MatchString(name) {
		return false, false
	}
	_, err := Compile(name, time.UTC)
	return err == nil, err == nil && call
}
