package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/server/web"
)

func jobsCommand() *cobra.Command {
	command := &cobra.Command{Use: "jobs", Short: "List the jobs of a node's cluster", Args: noArguments}
	return listing(command, (*web.Client).Jobs, "NAME\tSTATE\tMODE\tBATCH\tDEAD\tNODE\tNOTE", func(j control.JobInfo) []any {
		note := jobNote(j.Status)
		if len(j.Steps) == 0 {
			return []any{j.Name, j.State, j.Mode, "-", "-", cmp.Or(j.Node, "-"), note}
		}
		return []any{j.Name, j.State, j.Mode, j.Batch, j.DeadLetters, cmp.Or(j.Node, "-"), note}
	})
}

func nodesCommand() *cobra.Command {
	command := &cobra.Command{Use: "nodes", Short: "List the live nodes of a cluster", Args: noArguments}
	return listing(command, (*web.Client).Nodes, "NAME\tSTATE\tCORES\tKEY GROUPS\tCOORDINATES", func(n control.NodeInfo) []any {
		state := "up"
		if n.Leaving {
			state = "leaving"
		}
		return []any{n.Name, state, n.Cores, n.KeyGroups, cmp.Or(strings.Join(n.Jobs, ", "), "-")}
	})
}

// listing makes a command print a list, as a table or as JSON lines.
func listing[T any](command *cobra.Command, list func(*web.Client, context.Context) ([]T, error), heading string, cells func(T) []any) *cobra.Command {
	asJSON := command.Flags().Bool("json", false, "print one JSON object a line")
	return calling(command, func(ctx context.Context, client *web.Client, _ []string) error {
		items, err := list(client, ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSONLines(command.OutOrStdout(), items)
		}
		table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, heading)
		for _, item := range items {
			var row []string
			for _, cell := range cells(item) {
				row = append(row, printable(fmt.Sprint(cell)))
			}
			fmt.Fprintln(table, strings.Join(row, "\t"))
		}
		return table.Flush()
	})
}

func printJSONLines[T any](w io.Writer, items []T) error {
	encoder := json.NewEncoder(w)
	for _, item := range items {
		if err := encoder.Encode(item); err != nil {
			return err
		}
	}
	return nil
}

func stopCommand() *cobra.Command {
	command := &cobra.Command{Use: "stop JOB", Short: "Stop a job on a node, keeping its state; submitting it again resumes it"}
	asJSON := command.Flags().Bool("json", false, "print the job's last status as one JSON object")
	return changing(command, func(ctx context.Context, client *web.Client, name string) error {
		info, err := client.Stop(ctx, name)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return json.NewEncoder(command.OutOrStdout()).Encode(info)
		case info.Error != "":
			fmt.Fprintf(command.ErrOrStderr(), "%s %s: %s\n", info.Name, info.State, printable(info.Error))
		default:
			fmt.Fprintf(command.ErrOrStderr(), "%s %s at batch %d.\n", info.Name, info.State, info.Batch)
		}
		return nil
	})
}

func removeCommand() *cobra.Command {
	command := &cobra.Command{Use: "remove JOB", Short: "Stop a job on a node, and delete it with its state"}
	return changing(command, func(ctx context.Context, client *web.Client, name string) error {
		err := client.Remove(ctx, name)
		if err == nil {
			fmt.Fprintf(command.ErrOrStderr(), "%s is removed, with its state.\n", name)
		}
		return err
	})
}

// changing makes a command act on one job of a node, given by its name or its file.
func changing(command *cobra.Command, act func(ctx context.Context, client *web.Client, name string) error) *cobra.Command {
	command.Args = exactly(1, "give one job's name, or its file")
	return calling(command, func(ctx context.Context, client *web.Client, args []string) (err error) {
		name := args[0]
		if isJobFile(name) {
			if name, err = jobName(name); err != nil {
				return err
			}
		}
		return act(ctx, client, name)
	})
}
