package cli

import (
	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/plugin/spi"
)

func schemaCommand() *cobra.Command {
	command := &cobra.Command{Use: "schema", Short: "Print a JSON Schema of job files, with this binary's steps, for editors", Args: noArguments}
	markdown := command.Flags().Bool("markdown", false, "print a reference page of the steps instead")
	command.RunE = action(func(command *cobra.Command, _ []string) error {
		if *markdown {
			return jobfile.WriteReference(command.OutOrStdout(), spi.Default)
		}
		return jobfile.WriteSchema(command.OutOrStdout(), spi.Default)
	})
	return command
}
