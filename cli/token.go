package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

const (
	tokenVariable = "WEIR_TOKEN"
	shortestToken = 16
	makeAToken    = "make one with `openssl rand -hex 32`"
)

// tokenFlag is --token-file. No flag holds the token itself, since other users can list a process's arguments.
type tokenFlag struct{ tokenFile string }

func (f *tokenFlag) register(command *cobra.Command) {
	command.Flags().StringVar(&f.tokenFile, "token-file", "", "read the token from this `file`, not from "+tokenVariable+" or the data folder")
}

func (f *tokenFlag) tokenGiven() bool { return f.tokenFile != "" || os.Getenv(tokenVariable) != "" }

// readToken returns the token that was given, or else the one in the file kept, and where it is from.
func (f *tokenFlag) readToken(kept string) (token, source string, err error) {
	token, source = os.Getenv(tokenVariable), tokenVariable
	if f.tokenFile != "" || token == "" {
		if source = f.tokenFile; source == "" {
			source = kept
		}
		data, err := os.ReadFile(source)
		if err != nil {
			return "", "", fmt.Errorf("cannot read the token: %w", err)
		}
		token = string(data)
	}
	token = strings.TrimSpace(token)
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", "", misuse{fmt.Errorf("the token in %s is not one line of printable ASCII", source)}
	}
	return token, source, nil
}
