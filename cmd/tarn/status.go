package main

import (
	"github.com/spf13/cobra"

	"github.com/tarn/tarn/cmd/tarn/internal/cli"
	"github.com/tarn/tarn/internal/api"
)

func statusCommand() *cobra.Command {
	var r remote
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running cluster's brokers, WAL nodes and problems",
		Long: `Show a running cluster's brokers, WAL nodes and problems.

The broker that is asked tries etcd, the bucket and every WAL node. The exit status
is 3 if there is a problem, such as a stalled table, and 1 if the broker does not answer.`,
		Example: "  tarn status\n  tarn status --server https://tarn.example.com:8081 --user admin --password-file pw --json",
		Args:    cobra.NoArgs,
		RunE: r.run(func(cmd *cobra.Command, client *api.Client, _ []string) error {
			status, err := cli.Status(cmd.Context(), client)
			if err == nil {
				err = r.print(cmd, status, func(t *cli.Table) { t.Status(status) })
			}
			if err == nil && len(status.Problems) > 0 {
				return cli.Problemf("the cluster has %s", cli.Count(len(status.Problems), "problem"))
			}
			return err
		}),
	}
	r.register(cmd)
	return cmd
}
