package web

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/weir/weir/internal/server/control"
)

type outputRequest struct {
	JobPath
	Run    string `query:"run" doc:"The run_id that submitting gave; by default the job's last."`
	Frames bool   `query:"frames" doc:"Start each write with a line of three numbers: its position, that of the write before it (0 if there is none, or it is no longer kept), and its length in bytes."`
}

func (a *api) writeOutput(ctx context.Context, w io.Writer, in *outputRequest) error {
	if in.Run == "" {
		info, err := a.service.Job(ctx, in.Name)
		if err != nil {
			return err
		}
		in.Run = info.RunID
	}
	return a.service.FollowOutput(ctx, in.Name, in.Run, func(output control.Output) error {
		if in.Frames {
			if _, err := fmt.Fprintln(w, output.Position, output.Previous, len(output.Text)); err != nil {
				return err
			}
		}
		_, err := w.Write(output.Text)
		return err
	})
}

// FollowOutput gives take each write of a run's standard output, until the run ends. A write that the connection's
// loss cuts short is not given.
func (c *Client) FollowOutput(ctx context.Context, name, run string, take func(control.Output) error) error {
	path := jobPath(name) + "/output?frames=true&run=" + url.QueryEscape(run)
	return c.read(ctx, request{method: http.MethodGet, path: path}, func(answer io.Reader) error {
		frames := bufio.NewReader(answer)
		for {
			if _, err := frames.Peek(1); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			output, err := c.readFrame(frames)
			if err != nil {
				return err
			}
			if err := take(output); err != nil {
				return err
			}
		}
	})
}

func (c *Client) readFrame(frames *bufio.Reader) (output control.Output, err error) {
	header, err := frames.ReadSlice('\n')
	if errors.Is(err, ErrNoAnswer) {
		return output, err
	}
	var length int64
	if _, err := fmt.Sscanln(string(header), &output.Position, &output.Previous, &length); err != nil {
		return output, c.notANode("output that is not in frames")
	}
	output.Text, err = io.ReadAll(io.LimitReader(frames, length))
	if err == nil && int64(len(output.Text)) != length {
		err = c.notANode("a part of a frame")
	}
	return output, err
}
