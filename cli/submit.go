package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/server/web"
	"github.com/weir/weir/plugin/spi"
)

type submitFlags struct {
	startFlags
	wait, asJSON bool
}

func submitCommand() *cobra.Command {
	var flags submitFlags
	command := &cobra.Command{Use: "submit JOB.yaml", Short: "Start a job on a node, or update it", Args: jobFileFirst(false)}
	flags.register(command)
	command.Flags().BoolVar(&flags.wait, "wait", false, "show the job's output until it ends, and exit with its code")
	command.Flags().BoolVar(&flags.asJSON, "json", false, "print the job's status as one JSON object")
	command.MarkFlagsMutuallyExclusive("wait", "json")
	return calling(command, func(ctx context.Context, client *web.Client, args []string) error {
		began := time.Now()
		info, err := flags.submit(ctx, client, args[0], command.ErrOrStderr())
		for _, warning := range info.Warnings {
			fmt.Fprintln(command.ErrOrStderr(), "Warning:", printable(warning))
		}
		switch {
		case err != nil:
			return err
		case flags.wait:
			return await(command, client, info, began)
		case flags.asJSON:
			return json.NewEncoder(command.OutOrStdout()).Encode(info)
		}
		fmt.Fprintf(command.ErrOrStderr(), "%s is submitted.\n", info.Name)
		return nil
	})
}

func (f *submitFlags) submit(ctx context.Context, client *web.Client, path string, notices io.Writer) (info control.JobInfo, err error) {
	submission, err := readSubmission(path)
	if err != nil {
		return info, err
	}
	submission.Reset, submission.RequestID = f.reset, rand.Text()
	switch {
	case f.once:
		submission.Mode = "once"
	case f.drain:
		submission.Mode = "drain"
	}
	// The request's id keeps a try that was taken after all from running twice.
	err = persist(ctx, notices, []error{web.ErrUnavailable}, func() (err error) {
		if f.restore != "" && submission.Restore == "" {
			if submission.Restore, err = upload(ctx, client, f.restore); err != nil {
				return err
			}
		}
		info, err = client.Submit(ctx, submission)
		return err
	})
	return info, err
}

func upload(ctx context.Context, client *web.Client, name string) (string, error) {
	backup, err := openBackup(name)
	if err != nil {
		return "", err
	}
	defer backup.Close()
	return client.Upload(ctx, backup)
}

var (
	commentLine       = regexp.MustCompile(`(?m)^\s*#.*`)
	variableReference = regexp.MustCompile(`\$\$|\$\{?([A-Za-z_]\w*)`)
)

// readSubmission reads a job file and the variables that it uses. Whether the job is good is for the node to say,
// since its binary may have steps that this one lacks.
func readSubmission(path string) (control.Submission, error) {
	source, err := readSource(path)
	if err != nil {
		return control.Submission{}, job.Problems{{File: path, Cause: "cannot read the job file: " + cmp.Or(errors.Unwrap(err), err).Error()}}
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return control.Submission{}, err
	}
	variables := map[string]string{}
	record := func(name string) (string, bool) {
		value, set := os.LookupEnv(name)
		if set {
			variables[name] = value
		}
		return value, set
	}
	spec, err := jobfile.Parse(path, source, dir, spi.Default, record)
	if spec == nil || !utf8.Valid(source) {
		return control.Submission{}, cmp.Or[error](err, job.Problems{{File: path, Cause: "a job file is written in UTF-8"}})
	}
	if err != nil {
		// The options of a step that is unknown here were not read, so the text has to say what they use.
		for _, match := range variableReference.FindAllSubmatch(commentLine.ReplaceAll(source, nil), -1) {
			record(string(match[1]))
		}
		record("HOME")
	}
	for name, value := range variables {
		if !utf8.ValidString(value) {
			return control.Submission{}, job.Problems{{File: path, Cause: "the variable " + name + " is not UTF-8, so it cannot be sent to a node"}}
		}
	}
	return control.Submission{Source: string(source), File: path, Dir: dir, Variables: variables}, nil
}

func readSource(path string) ([]byte, error) {
	if source, registered := jobfile.SourceOf(path, spi.Default); registered {
		return source, nil
	}
	const tooLarge = 1 << 20 // more than the parser takes
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, tooLarge))
}
