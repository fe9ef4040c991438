// Command check compares a benchmark job's output with the right answer.
//
//	check EXPECTED_TSV <OUTPUT
//
// The output's rows come oldest first. The last column is the value and the rest is the key; a key's last value counts.
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: check EXPECTED_TSV <OUTPUT")
	}
	expected, err := os.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if err := compare(os.Stdin, expected); err != nil {
		log.Fatal(err)
	}
}

func compare(output, expected io.Reader) error {
	values := map[string]string{}
	if err := eachRow(output, func(key, value string) { values[key] = value }); err != nil {
		return err
	}
	missing, wrong := 0, 0
	err := eachRow(expected, func(key, want string) {
		if got, found := values[key]; !found {
			missing++
		} else if got != want {
			wrong++
		}
		delete(values, key)
	})
	if err == nil && missing+wrong+len(values) > 0 {
		return fmt.Errorf("%d rows missing, %d wrong, %d unexpected", missing, wrong, len(values))
	}
	return err
}

func eachRow(r io.Reader, visit func(key, value string)) error {
	rows := bufio.NewScanner(r)
	for rows.Scan() {
		row := rows.Text()
		tab := strings.LastIndexByte(row, '\t')
		if tab < 0 {
			return fmt.Errorf("the row %q has no tab", row)
		}
		visit(row[:tab], row[tab+1:])
	}
	return rows.Err()
}
