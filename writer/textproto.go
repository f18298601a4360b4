package writer

import (
	"bufio"
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"nativehook/internal/formats/pb"
)

// textproto prints the stock messages of each batch. Scripts read this by line, so it
// has the layout of protobuf's C++ printer, which Go's deliberately does not keep.
type textproto struct {
	file *File
	out  *bufio.Writer
}

// NewTextproto returns a Sink that writes a trace's batches in protobuf's text format.
func NewTextproto(file *File) Sink { return &textproto{file, bufio.NewWriterSize(file, 64<<10)} }

func (s *textproto) WriteRecord(name string, data []byte) error {
	if name != DataRecord {
		return nil
	}
	var batch pb.BatchNativeHookData
	if err := proto.Unmarshal(data, &batch); err != nil {
		return err
	}
	s.printFields(batch.ProtoReflect(), "")
	return s.out.Flush()
}

func (s *textproto) Close() error { return errors.Join(s.out.Flush(), s.file.Close()) }

func (s *textproto) printFields(m protoreflect.Message, indent string) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case field.Number() >= 1000 || !m.Has(field): // the stock schema would refuse ours
		case field.IsList():
			for list, j := m.Get(field).List(), 0; j < list.Len(); j++ {
				s.printField(field, list.Get(j), indent)
			}
		default:
			s.printField(field, m.Get(field), indent)
		}
	}
}

func (s *textproto) printField(field protoreflect.FieldDescriptor, value protoreflect.Value, indent string) {
	text := ""
	switch field.Kind() {
	case protoreflect.MessageKind:
		fmt.Fprintf(s.out, "%s%s {\n", indent, field.Name())
		s.printFields(value.Message(), indent+"  ")
		fmt.Fprintf(s.out, "%s}\n", indent)
		return
	case protoreflect.BytesKind:
		text = strconv.Quote(string(value.Bytes()))
	case protoreflect.EnumKind:
		text = string(field.Enum().Values().ByNumber(value.Enum()).Name())
	default:
		text = value.String()
	}
	fmt.Fprintf(s.out, "%s%s: %s\n", indent, field.Name(), text)
}
