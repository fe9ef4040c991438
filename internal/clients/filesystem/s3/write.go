package s3

import (
	"errors"
	"io"
	"io/fs"
	"path"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/weir/weir/internal/clients/filesystem"
)

const (
	// partBytes is the most that one request uploads. Only backups are larger.
	partBytes = 512 << 20
	// draftKey is the metadata in which an object keeps the name that it was uploaded under.
	draftKey = "weir-draft"
)

func (*system) MakeFolder(string) error { return nil }

func (s *system) Create(name string) (filesystem.Draft, error) {
	metadata := map[string]string{draftKey: path.Base(name)}
	return s.staging.Draft(func(data *io.SectionReader) error { return s.upload(name, data, metadata) }, func() error { return s.Remove(name) })
}

func (s *system) Replace(name string, write func(io.Writer) error) error {
	return s.staging.Upload(write, func(data *io.SectionReader) error { return s.upload(name, data, nil) })
}

func (s *system) upload(name string, data *io.SectionReader, metadata map[string]string) (err error) {
	if data.Size() > s.partBytes {
		err = s.uploadInParts(keyOf(name), data, metadata)
	} else {
		_, err = s.client.PutObject(s.life, &s3.PutObjectInput{Bucket: s.bucket, Key: keyOf(name), Body: data, Metadata: metadata})
	}
	return s.failure("write", name, err)
}

func (s *system) uploadInParts(key *string, data *io.SectionReader, metadata map[string]string) (err error) {
	begun, err := s.client.CreateMultipartUpload(s.life, &s3.CreateMultipartUploadInput{Bucket: s.bucket, Key: key, Metadata: metadata})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_, _ = s.client.AbortMultipartUpload(s.life, &s3.AbortMultipartUploadInput{Bucket: s.bucket, Key: key, UploadId: begun.UploadId})
		}
	}()
	var parts []types.CompletedPart
	for offset := int64(0); offset < data.Size(); offset += s.partBytes {
		number := new(int32(len(parts) + 1))
		part, err := s.client.UploadPart(s.life, &s3.UploadPartInput{
			Bucket: s.bucket, Key: key, UploadId: begun.UploadId, PartNumber: number,
			Body: io.NewSectionReader(data, offset, min(s.partBytes, data.Size()-offset)),
		})
		if err != nil {
			return err
		}
		parts = append(parts, types.CompletedPart{PartNumber: number, ETag: part.ETag})
	}
	_, err = s.client.CompleteMultipartUpload(s.life, &s3.CompleteMultipartUploadInput{
		Bucket: s.bucket, Key: key, UploadId: begun.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	return err
}

func (s *system) Remove(name string) error {
	_, err := s.client.DeleteObject(s.life, &s3.DeleteObjectInput{Bucket: s.bucket, Key: keyOf(name)})
	if err = s.failure("remove", name, err); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
