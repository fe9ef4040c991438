// Package s3 registers s3:// and s3a:// paths. Import it for that alone.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"regexp"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/aws"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
)

func init() { filesystem.Register(filesystem.Driver{Check: check, Connect: connect}, "s3", "s3a") }

const (
	// firstRegion is asked where a bucket is, if nothing else is known.
	firstRegion     = "us-east-1"
	idleConnections = 32
)

var bucketForm = regexp.MustCompile(`^\w[\w.-]*$`)

func check(l filesystem.Location) (spi.Reach, error) {
	if !bucketForm.MatchString(l.Host) {
		return 0, errors.New("write s3://bucket/path; keys go in access_key and secret_key, and another server in endpoint")
	}
	return l.Account.Reach(), nil
}

func connect(ctx context.Context, l filesystem.Location) (filesystem.System, error) {
	s := &system{location: l, bucket: &l.Host, partBytes: partBytes}
	s.life, s.end = context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, s.end)()
	config, err := aws.Config(ctx, l.Account, func(t *http.Transport) {
		t.DialContext, t.MaxIdleConnsPerHost, t.WriteBufferSize = filesystem.Dialer(s.life), idleConnections, 64<<10
	})
	if err != nil {
		s.end()
		return nil, err
	}
	if _, err := config.Credentials.Retrieve(ctx); err != nil {
		s.end()
		reason := fmt.Sprintf("no AWS keys were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile (%v)", err)
		return nil, &fs.PathError{Op: "connect to", Path: l.Name("/"), Err: filesystem.Explained(fs.ErrPermission, reason)}
	}
	config.Region = cmp.Or(config.Region, firstRegion)
	s.client = s3.NewFromConfig(config, suitServer)
	region, err := s.findBucket()
	if err != nil {
		s.end()
		return nil, err
	}
	if region != "" && region != config.Region {
		config.Region = region
		s.client = s3.NewFromConfig(config, suitServer)
	}
	return s, nil
}

// suitServer leaves out what servers of other makers often lack: a host name for each bucket, and the newer checksums.
func suitServer(o *s3.Options) {
	if o.BaseEndpoint != nil {
		o.UsePathStyle, o.Region = true, cmp.Or(o.Region, firstRegion)
		o.RequestChecksumCalculation = sdk.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = sdk.ResponseChecksumValidationWhenRequired
	}
}

// findBucket returns the bucket's region, if the server tells. Amazon's does so even when it refuses the request.
func (s *system) findBucket() (region string, err error) {
	ctx, cancel := context.WithTimeout(s.life, clients.GreetingTimeout)
	defer cancel()
	head, err := s.client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: s.bucket})
	if err == nil {
		return sdk.ToString(head.BucketRegion), nil
	}
	answer, answered := errors.AsType[*awshttp.ResponseError](err)
	switch {
	case answered && answer.HTTPStatusCode() == http.StatusNotFound:
		err = &smithy.GenericAPIError{Code: "NoSuchBucket", Message: "there is no such bucket"}
	case answered && answer.HTTPStatusCode() >= 300 && answer.HTTPStatusCode() < 500:
		return answer.Response.Header.Get("X-Amz-Bucket-Region"), nil
	}
	return "", s.failure("connect to", "/", err)
}

// failure puts an error of the library into the terms of [filesystem.System].
func (s *system) failure(action, path string, err error) error {
	if err == nil {
		return nil
	}
	kind := lasting[aws.Code(err)]
	if aws.IsDenied(err) {
		kind = fs.ErrPermission
	}
	if answer, answered := errors.AsType[smithy.APIError](err); answered {
		err = fmt.Errorf("%s: %s", answer.ErrorCode(), answer.ErrorMessage())
	}
	if kind != nil {
		err = filesystem.Explained(kind, err.Error())
	} else {
		err = filesystem.Outage{Cause: err}
	}
	return &fs.PathError{Op: action, Path: s.location.Name(path), Err: err}
}

// lasting has the errors that trying again does not end.
var lasting = map[string]error{
	"NoSuchKey": fs.ErrNotExist, "NotFound": fs.ErrNotExist, "InvalidRange": filesystem.ErrChanged,
	"NoSuchBucket": fs.ErrInvalid, "InvalidBucketName": fs.ErrInvalid, "KeyTooLongError": fs.ErrInvalid,
	"InvalidObjectState": fs.ErrInvalid, "PermanentRedirect": fs.ErrInvalid, "AuthorizationHeaderMalformed": fs.ErrInvalid,
}
