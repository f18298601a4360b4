// Package ability is OpenHarmony's system ability 1205, through which hiview and the stock
// native_daemon_client start and stop recordings. It turns their parcels into jobs for a Recorder.
//
// A caller gets only a status, so the cause of a refusal goes to the log.
package ability

import (
	"errors"
	"fmt"
	"time"

	"nativehook/configs"
	"nativehook/internal/openharmony/binder"
)

const (
	// ID is the ability's number.
	ID         = 1205
	descriptor = "OHOS.NativeMemory.INativeMemoryProfilerSa"

	hiviewUID = 1201
	refused   = -1 // the status of a request that fails
)

// The codes that every object answers.
const (
	pingCode       = '_'<<24 | 'P'<<16 | 'N'<<8 | 'G'
	descriptorCode = '_'<<24 | 'N'<<16 | 'T'<<8 | 'F'
	protocolCode   = '_'<<24 | 'G'<<16 | 'R'<<8 | 'I'
	dumpCode       = '_'<<24 | 'D'<<16 | 'M'<<8 | 'P'
)

// An Ability answers the transactions of one release.
type Ability struct {
	release configs.Release
	jobs    *jobs
	logf    func(format string, args ...any)
	server  *binder.Server
}

// Register opens a binder driver, and adds the ability to the system's manager.
func Register(device string, release configs.Release, recorder Recorder, logf func(string, ...any)) (*Ability, error) {
	a := newAbility(release, recorder, logf)
	var err error
	a.server, err = binder.Open(device, a.answer, func(err error) { logf("binder: %v", err) })
	if err != nil {
		return nil, err
	}
	if err := a.register(); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

func newAbility(release configs.Release, recorder Recorder, logf func(string, ...any)) *Ability {
	return &Ability{release: release, jobs: newJobs(recorder, logf), logf: logf}
}

func (a *Ability) register() error {
	const addCode, isDistributed, defaultDumpFlags, limit = 3, 0, 8, 5 * time.Second
	var request binder.Parcel
	request.PutToken("ohos.samgr.accessToken")
	request.PutInt(ID)
	request.PutOwnObject()
	request.PutInt(isDistributed)
	request.PutInt(defaultDumpFlags)
	request.PutString16("") // its capability
	request.PutString16("") // and permission
	reply, err := a.server.CallManager(addCode, &request, limit)
	if err != nil {
		return err
	}
	status := reply.Status
	if status == 0 && len(reply.Data) > 0 {
		status = binder.NewReader(&reply.Parcel).Int()
	}
	if status != 0 {
		return fmt.Errorf("the manager refuses it with error %d", status)
	}
	return nil
}

// Close takes no more requests. The sessions go on.
func (a *Ability) Close() error {
	err := a.server.Close()
	a.jobs.close()
	return err
}

func (a *Ability) answer(t *binder.Transaction) (reply binder.Reply) {
	switch t.Code {
	case pingCode:
		reply.PutInt(0)
	case descriptorCode:
		reply.PutString16(descriptor)
	case protocolCode:
		const overBinder = 0
		reply.PutInt(overBinder)
		reply.PutString16(descriptor)
	case dumpCode: // like the stock ability, it has nothing to show
	default:
		if err := a.obey(t, &reply); err != nil {
			a.logf("binder request %d of user %d: %v", t.Code, t.UID, err)
			return binder.Reply{Status: refused}
		}
	}
	return reply
}

func (a *Ability) obey(t *binder.Transaction, reply *binder.Reply) error {
	// The stock ability asks the access-token service for ohos.permission.ENABLE_PROFILER, which we cannot.
	if t.UID != 0 && t.UID != hiviewUID {
		return errors.New("only root and hiview may call")
	}
	r, err := decode(a.release, t.Code, &t.Parcel)
	if err != nil {
		return err
	}
	switch {
	case r.code == stopPIDCode || r.code == stopNameCode:
		return a.jobs.recorder.Stop(t.UID, r.hook.Pid, r.hook.ProcessName)
	case r.wantsReport && !r.wantsOnlyReport:
		return a.jobs.keepReportWish(r)
	case r.code == shortTableCode && r.reportKind == shortTable:
		table, err := a.jobs.fetchReport(t.UID, r)
		reply.PutString(table)
		return err
	}
	return a.jobs.start(t.UID, r)
}
