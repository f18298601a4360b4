package trace

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/formats/fields"
	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
	"nativehook/internal/profile"
)

// amendFrames reads what an extension says about frames that are defined already.
func (f *ownFile) amendFrames(extension []byte) (err error) {
	for m := (fields.Message{Rest: extension}); err == nil && m.Next(); {
		switch m.Number {
		case field.ExtensionFramesWithoutTable:
			err = f.markFrames(m.Bytes)
		case field.ExtensionLateNames:
			err = decode(m.Bytes, f.addLateName)
		case field.ExtensionReaped:
			err = decode(m.Bytes, f.addReaped)
		}
	}
	return err
}

func (f *ownFile) definedFrame(id uint64) (*profile.Frame, error) {
	frame := f.frames.find(id)
	if frame == nil {
		return nil, fmt.Errorf("frame %d is amended, and is not defined", id)
	}
	return &f.profile.Frames[*frame], nil
}

func (f *ownFile) markFrames(packed []byte) error {
	for len(packed) > 0 {
		id, length := protowire.ConsumeVarint(packed)
		frame, err := f.definedFrame(id) // a damaged number reads as 0
		if err != nil {
			return err
		}
		frame.NoTable = true
		packed = packed[length:]
	}
	return nil
}

func (f *ownFile) addLateName(m *pb.LateName) error {
	frame, err := f.definedFrame(uint64(m.Frame))
	if err != nil {
		return err
	}
	frame.Function = string(m.Name)
	if len(m.Script) > 0 {
		frame.Kind, frame.Address = profile.Script, 0
		frame.Module = f.profile.Module(profile.Module{Path: string(m.Script)})
	}
	return f.allowance.spend(1, recordCost+len(m.Name)+len(m.Script))
}
