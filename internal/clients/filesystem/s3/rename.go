package s3

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/weir/weir/internal/clients/aws"
	"github.com/weir/weir/internal/clients/filesystem"
)

const (
	// The metadata of a ticket.
	targetKey, uploadKey, partKey = "weir-target", "weir-upload", "weir-part"
	// uploadLife is how long an unfinished upload is sure to last. A lifecycle rule can abort it after a day.
	uploadLife = 23 * time.Hour
)

// ticket names the multipart upload that shows a draft under its final name.
//
// A plain copy and a delete will not do: after a crash between the two, if a consumer has removed the copy, the bucket
// looks as it did before, and the file would be shown again. An upload can be completed only once. So:
//
//  1. The draft is copied into an upload, which shows nothing yet.
//  2. An empty object beside the draft, its ticket, names the upload.
//  3. The upload is completed.
//  4. The draft is deleted, and then the ticket.
//
// A ticket whose upload is gone therefore says that the file has been shown.
type ticket struct {
	target, upload, part string
	// trusted says that if the upload is gone, an earlier rename completed it. It is false for one that we have just
	// begun, and for one so old that it may have been aborted: a file shown twice is better than one that is lost.
	trusted bool
}

func ticketName(draft string) string {
	return path.Join(path.Dir(draft), ".weir-ticket."+path.Base(draft))
}

// Rename does not count on conditional writes to keep a name from being overwritten, as many servers ignore them.
func (s *system) Rename(from, to string) error {
	earlier, err := s.readTicket(from)
	if err != nil {
		return err
	}
	mark := func(name string) error { return s.upload(name, io.NewSectionReader(strings.NewReader(""), 0, 0), nil) }
	move := func(from, to string) error { return s.move(from, to, earlier) }
	err = filesystem.Claims{System: s, Mark: mark, Unmark: s.Remove, Move: move}.Rename(from, to)
	switch {
	case errors.Is(err, fs.ErrExist) && earlier != nil:
		return s.withdraw(from, earlier, err)
	case err == nil, errors.Is(err, fs.ErrNotExist):
		return cmp.Or(s.Remove(ticketName(from)), err)
	}
	return err
}

// move knows a file that it has shown by its metadata, for as long as that file is there.
func (s *system) move(from, to string, earlier *ticket) error {
	head, err := s.client.HeadObject(s.life, &s3.HeadObjectInput{Bucket: s.bucket, Key: keyOf(to)})
	switch err = s.failure("stat", to, err); {
	case errors.Is(err, fs.ErrNotExist):
		err = s.show(from, to, earlier)
	case err == nil && head.Metadata[draftKey] != path.Base(from):
		err = &fs.PathError{Op: "rename", Path: s.location.Name(to), Err: fs.ErrExist}
	}
	if err != nil {
		return err
	}
	return s.Remove(from)
}

func (s *system) show(from, to string, t *ticket) (err error) {
	if t != nil && t.target != to {
		// A node that has lost the job began this for an earlier name.
		return s.discard(from, t, s.failure("rename", from, errors.New("it was on its way to another name")))
	}
	if t == nil {
		t, err = s.issueTicket(from, to)
	}
	if aws.Code(err) == "NotImplemented" {
		_, err = s.client.CopyObject(s.life, &s3.CopyObjectInput{Bucket: s.bucket, Key: keyOf(to), CopySource: s.sourceOf(from)})
		return s.failure("copy", from, err)
	}
	if err != nil {
		return s.failure("copy", from, err)
	}
	// The library's retry after a lost reply would find the upload gone, as if it had been aborted.
	_, err = s.client.CompleteMultipartUpload(s.life, &s3.CompleteMultipartUploadInput{
		Bucket: s.bucket, Key: keyOf(to), UploadId: &t.upload,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: []types.CompletedPart{{PartNumber: new(int32(1)), ETag: &t.part}}},
	}, func(o *s3.Options) { o.RetryMaxAttempts = 1 })
	switch code := aws.Code(err); {
	case code == "NoSuchUpload" && t.trusted:
		return nil
	case code == "NoSuchUpload", code == "InvalidPart":
		return s.discard(from, t, s.failure("write", to, err))
	}
	return s.failure("write", to, err)
}

func (s *system) sourceOf(name string) *string {
	return new(strings.ReplaceAll((&url.URL{Path: *s.bucket + name}).EscapedPath(), "+", "%2B"))
}

// issueTicket returns the library's errors as they are.
func (s *system) issueTicket(from, to string) (*ticket, error) {
	begun, err := s.client.CreateMultipartUpload(s.life, &s3.CreateMultipartUploadInput{
		Bucket: s.bucket, Key: keyOf(to), Metadata: map[string]string{draftKey: path.Base(from)},
	})
	if err != nil {
		return nil, err
	}
	t := &ticket{target: to, upload: sdk.ToString(begun.UploadId)}
	copied, err := s.client.UploadPartCopy(s.life, &s3.UploadPartCopyInput{
		Bucket: s.bucket, Key: keyOf(to), UploadId: &t.upload, PartNumber: new(int32(1)), CopySource: s.sourceOf(from),
	})
	if err == nil && copied.CopyPartResult == nil {
		err = errors.New("the server did not say what it had copied")
	}
	if err != nil {
		s.abort(t)
		return nil, err
	}
	t.part = sdk.ToString(copied.CopyPartResult.ETag)
	// A node that has lost the job may be at the same rename. Only one of the two uploads gets the ticket.
	_, err = s.client.PutObject(s.life, &s3.PutObjectInput{
		Bucket: s.bucket, Key: keyOf(ticketName(from)), IfNoneMatch: new("*"),
		Metadata: map[string]string{targetKey: escape(t.target), uploadKey: escape(t.upload), partKey: escape(t.part)},
	})
	// After any other error the ticket may be there, and so must its upload be. Even this one can follow a lost reply.
	if aws.Code(err) == "PreconditionFailed" {
		if theirs, _ := s.readTicket(from); theirs != nil && theirs.upload == t.upload {
			return t, nil
		} else if theirs != nil {
			s.abort(t)
		}
	}
	if aws.Code(err) == "NotImplemented" {
		s.abort(t)
	}
	return t, err
}

// escape makes text fit for a header.
func escape(text string) string { return url.QueryEscape(text) }

// readTicket returns nil if the draft has none.
func (s *system) readTicket(draft string) (*ticket, error) {
	name := ticketName(draft)
	head, err := s.client.HeadObject(s.life, &s3.HeadObjectInput{Bucket: s.bucket, Key: keyOf(name)})
	if err = s.failure("stat", name, err); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	field := func(key string) string { return unescape(new(head.Metadata[key]), types.EncodingTypeUrl) }
	now, dated := middleware.GetServerTime(head.ResultMetadata)
	if !dated {
		now = time.Now()
	}
	return &ticket{
		target: field(targetKey), upload: field(uploadKey), part: field(partKey),
		trusted: now.Sub(sdk.ToTime(head.LastModified)) < uploadLife,
	}, nil
}

// withdraw gives up a name that another writer has, and returns taken. But if the draft has been shown under that name,
// and was removed before the other writer came, it finishes the rename.
func (s *system) withdraw(from string, t *ticket, taken error) error {
	listed, err := s.client.ListParts(s.life, &s3.ListPartsInput{Bucket: s.bucket, Key: keyOf(t.target), UploadId: &t.upload})
	gone := aws.Code(err) == "NoSuchUpload" || err == nil && len(listed.Parts) == 0
	if err = s.failure("list the upload of", t.target, err); !gone && filesystem.IsOutage(err) {
		return err
	}
	if !gone || !t.trusted {
		return s.discard(from, t, taken)
	}
	if err := s.Remove(from); err != nil {
		return err
	}
	return s.Remove(ticketName(from))
}

// discard lets the next rename start afresh, and returns cause. The ticket goes first, or it would say "shown".
func (s *system) discard(from string, t *ticket, cause error) error {
	if err := s.Remove(ticketName(from)); err != nil {
		return err
	}
	s.abort(t)
	return cause
}

// abort needs a right of its own. Without that, the upload is left to the bucket's lifecycle rule.
func (s *system) abort(t *ticket) {
	_, _ = s.client.AbortMultipartUpload(s.life, &s3.AbortMultipartUploadInput{Bucket: s.bucket, Key: keyOf(t.target), UploadId: &t.upload})
}
