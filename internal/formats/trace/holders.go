package trace

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

// deepestHeld is more than any recorder writes. It bounds the recursion of a report.
const deepestHeld = 256

var errUndefined = errors.New("it refers to something that is not defined")

// A holdersReader reads one message.
type holdersReader struct {
	*ownFile
	process *ownProcess
	m       *pb.Holders
	read    *profile.Holders
}

func (f *ownFile) addHolders(process *ownProcess, m *pb.Holders) error {
	const holderCost = 640
	err := errors.Join(f.allowance.spend(len(m.Holders), holderCost), f.allowance.spend(len(m.Held.GetHolder())+len(m.Types.GetSize()), siteCost))
	r := holdersReader{f, process, m, &profile.Holders{Time: time.Duration(min(m.ElapsedNs, longestTime))}}
	for _, step := range []func() error{r.readHolders, r.readRows, r.readTypes} {
		if err == nil {
			err = step()
		}
	}
	if err != nil {
		return fmt.Errorf("holders: %w", err)
	}
	process.Holders = r.read
	return nil
}

// numbered returns an entry of a list that counts from 1, or the zero value for 0.
func numbered[T any](list []T, number uint32) (entry T, err error) {
	if uint64(number) > uint64(len(list)) {
		return entry, errUndefined
	}
	if number > 0 {
		entry = list[number-1]
	}
	return entry, nil
}

func (r holdersReader) stackOf(site uint32) (uint32, error) {
	if site == 0 {
		return 0, nil
	}
	account, err := r.account(r.process, uint64(site))
	if err != nil {
		return 0, err
	}
	return r.profile.Sites[r.process.accounts[account].site].Node, nil
}

func (r holdersReader) readHolders() error {
	for i, m := range r.m.Holders {
		h := profile.Holder{Kind: profile.HolderKind(m.Kind), Count: min(len(m.Places), profile.MostPlaces), HasMore: m.HasMore, IsRest: m.IsRest}
		if m.Kind < 0 || m.Kind > pb.HolderKind_ALLOCATOR { // a later release's
			h = profile.Holder{IsRest: true}
		}
		for j := range h.Count {
			var err error
			if h.Places[j], err = r.place(m.Places[j]); err != nil {
				return fmt.Errorf("holder %d: %w", i+1, err)
			}
		}
		r.read.Holders = append(r.read.Holders, h)
	}
	return nil
}

func (r holdersReader) place(number uint32) (profile.Place, error) {
	m, placeError := numbered(r.m.Places, number)
	module, moduleError := numbered(r.m.Modules, m.GetModule())
	stack, stackError := r.stackOf(m.GetSite())
	return profile.Place{
		Kind: profile.PlaceKind(min(uint32(m.GetKind()), uint32(pb.PlaceKind_MAPPING))), Address: m.GetAddress(), Name: shortText(m.GetName()),
		Module: profile.Module{Path: shortText(module.GetPath()), BuildID: shortText(module.GetBuildId())},
		Thread: shortText(m.GetThread()), TID: m.GetTid(), Stack: stack,
	}, cmp.Or(placeError, moduleError, stackError)
}

// shortText bounds a text that many rows may refer to.
func shortText(text []byte) string {
	const longest = 1024
	return string(text[:min(len(text), longest)])
}

func (r holdersReader) readRows() error {
	m := r.m.GetHeld()
	n := len(m.GetHolder())
	for _, length := range []int{
		len(m.GetParent()), len(m.GetSite()), len(m.GetClass()), len(m.GetBlocks()), len(m.GetBytes()), len(m.GetByMiddle()), len(m.GetClosesRing()), len(m.GetIsRest()),
	} {
		if length != n {
			return errUnequalLists
		}
	}
	depths, hasRow := make([]int, n+1), make([]bool, len(r.m.Holders)+1)
	for i := range n {
		holder, holderError := numbered(r.m.Holders, m.Holder[i])
		parent, parentError := numbered(r.read.Rows, m.Parent[i])
		class, classError := numbered(r.m.Classes, m.Class[i])
		stack, stackError := r.stackOf(m.Site[i])
		if holder == nil || m.Parent[i] != 0 && parent.Holder != m.Holder[i] {
			holderError = errUndefined
		}
		if err := cmp.Or(holderError, parentError, classError, stackError); err != nil {
			return fmt.Errorf("row %d: %w", i+1, err)
		}
		if depths[i+1] = depths[m.Parent[i]] + 1; depths[i+1] > deepestHeld {
			return fmt.Errorf("row %d is more than %d deep", i+1, deepestHeld)
		}
		row := profile.Held{
			HeldKey: profile.HeldKey{Holder: m.Holder[i], Parent: m.Parent[i], Stack: stack, Class: shortText(class), IsRest: m.IsRest[i]},
			Blocks:  size(m.Blocks[i]), Bytes: size(m.Bytes[i]), ByMiddle: size(m.ByMiddle[i]), ClosesRing: m.ClosesRing[i],
		}
		if stack == 0 && len(class) == 0 && !row.IsRest {
			row.Size = row.Bytes / max(row.Blocks, 1)
		}
		if !hasRow[row.Holder] { // the dropped blocks are a holder's first row
			row.Dropped, hasRow[row.Holder] = size(holder.Dropped), true
		}
		r.read.Rows = append(r.read.Rows, row)
	}
	return nil
}

func (r holdersReader) readTypes() error {
	m := r.m.GetTypes()
	n := len(m.GetClass())
	if len(m.GetSize()) != n || len(m.GetBlocks()) != n || len(m.GetBytes()) != n {
		return errUnequalLists
	}
	for i := range n {
		class, err := numbered(r.m.Classes, m.Class[i])
		if err != nil {
			return fmt.Errorf("type %d: %w", i+1, err)
		}
		r.read.Types = append(r.read.Types, profile.BlockType{Class: shortText(class), Size: size(m.Size[i]), Blocks: size(m.Blocks[i]), Bytes: size(m.Bytes[i])})
	}
	return nil
}
