package trace

import (
	"fmt"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

func (f *ownFile) addReachability(process *ownProcess, m *pb.Reachability) error {
	n := len(m.Site)
	for _, list := range [][]uint64{m.LostBytes, m.IndirectlyLostBytes, m.ReachableBytes} {
		if len(list) != n {
			return fmt.Errorf("reachability: %w", errUnequalLists)
		}
	}
	process.LeakChecked = true
	process.reachability = map[uint32]profile.Counters{}
	for i, site := range m.Site {
		account, err := f.account(process, uint64(site))
		if err != nil {
			return err
		}
		process.reachability[account] = profile.Counters{
			LostBytes: int64(m.LostBytes[i]), IndirectlyLostBytes: int64(m.IndirectlyLostBytes[i]), ReachableBytes: int64(m.ReachableBytes[i]),
			UncheckedBytes: optional(m.UncheckedBytes, i), LostBlocks: optional(m.LostBlocks, i),
			IndirectlyLostBlocks: optional(m.IndirectlyLostBlocks, i), ReachableBlocks: optional(m.ReachableBlocks, i),
		}
	}
	return f.addLostTree(process, m.LostTree)
}

// reachabilityOf splits what an account has not freed. What it has gained since an early check is unchecked.
func (b *book) reachabilityOf(account uint32, now profile.Counters) profile.Counters {
	split := b.reachability[account]
	if b.wasCheckedEarly {
		notLost := max(now.LeakedBytes-split.LostBytes-split.IndirectlyLostBytes, 0)
		split.ReachableBytes = min(split.ReachableBytes, notLost)
		split.ReachableBlocks = min(split.ReachableBlocks, now.LeakedAllocations)
		split.UncheckedBytes = notLost - split.ReachableBytes
	}
	return split
}

// optional reads a list that an earlier release did not write.
func optional(list []uint64, i int) int64 {
	if i >= len(list) {
		return 0
	}
	return size(list[i])
}

func (f *ownFile) addLostTree(process *ownProcess, m *pb.LostTree) error {
	n := len(m.GetSite())
	if len(m.GetParent()) != n || len(m.GetBlocks()) != n || len(m.GetBytes()) != n {
		return fmt.Errorf("lost tree: %w", errUnequalLists)
	}
	if err := f.allowance.spend(n, survivorCost); err != nil {
		return err
	}
	process.LostTree = nil
	for i := range n {
		account, err := f.account(process, uint64(m.Site[i]))
		if err != nil {
			return err
		}
		if uint64(m.Parent[i]) > uint64(i) {
			return fmt.Errorf("lost tree: node %d comes before its parent", i+1)
		}
		node := profile.LostNode{Parent: m.Parent[i], Site: process.accounts[account].site, Blocks: size(m.Blocks[i]), Bytes: size(m.Bytes[i])}
		process.LostTree = append(process.LostTree, node)
	}
	return nil
}
