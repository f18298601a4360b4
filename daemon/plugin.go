package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"google.golang.org/protobuf/proto"

	"nativehook/configs"
	"nativehook/internal/formats/pb"
	"nativehook/internal/openharmony/hiprofiler"
	"nativehook/writer"
)

// PluginOptions say where the plugin finds hiprofilerd and the stock clients.
type PluginOptions struct {
	Socket string // hiprofilerd's; the usual one when empty
	Server ServerOptions
	// Session returns the options for a config from hiprofilerd, with the config still unresolved.
	Session func(*configs.Config) Options
}

// A plugin runs one session at a time, as hiprofilerd commands.
type plugin struct {
	PluginOptions
	link  *hiprofiler.Link
	state hiprofiler.State

	server  *Server
	session *Session // nil once it is finished
	targets *Targets
	pids    []int
}

// RunPlugin serves hiprofilerd as the nativehook plugin, until that or the context ends.
func RunPlugin(ctx context.Context, options PluginOptions) error {
	link, err := hiprofiler.Register(cmp.Or(options.Socket, hiprofiler.Socket), writer.DataRecord)
	if err != nil {
		return err
	}
	defer link.Close()
	defer context.AfterFunc(ctx, link.Interrupt)()
	p := &plugin{PluginOptions: options, link: link, state: hiprofiler.Registered}
	cleanUpAfterKill(options.Server.Socket, p.warnf)
	for err == nil {
		var command *pb.GetCommandResponse
		if command, err = link.Next(); err == nil {
			if err := p.obey(command); err != nil {
				p.warnf("%v", err)
			}
			err = link.Reply(command, p.state)
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return p.destroy()
	}
	return errors.Join(fmt.Errorf("talking to hiprofilerd: %w", err), p.destroy())
}

func (p *plugin) obey(command *pb.GetCommandResponse) error {
	switch {
	case command.CreateSessionCmd != nil:
		if err := p.destroy(); err != nil {
			p.warnf("%v", err)
		}
		if err := p.create(command.CreateSessionCmd); err != nil {
			return errors.Join(err, p.destroy())
		}
		p.state = hiprofiler.Loaded
	case command.DestroySessionCmd != nil:
		return p.destroy()
	case p.session == nil:
	case command.StartSessionCmd != nil && p.state == hiprofiler.Loaded:
		if err := p.targets.Signal(p.pids...); err != nil {
			return err
		}
		p.state = hiprofiler.InSession
		return p.session.Begin()
	case command.StopSessionCmd != nil:
		p.state = hiprofiler.Loaded
		return p.finish()
	case command.RefreshSessionCmd != nil && p.session.options.sink != nil:
		// hiprofilerd has begun a new file, which needs every definition again.
		p.session.files.First.Lock()
		defer p.session.files.First.Unlock()
		p.session.files.First.Trace.EndPart()
	}
	return nil
}

func (p *plugin) create(command *pb.GetCommandResponse_Create) (err error) {
	var ring *hiprofiler.Ring
	if sizes := command.BufferSizes; len(sizes) > 0 && sizes[0] != 0 {
		if ring, err = p.link.ReceiveRing(sizes[0]); err != nil {
			return err
		}
		defer func() {
			if p.session == nil || p.session.options.sink == nil {
				_ = ring.Close() // no session has taken it
			}
		}()
	}
	hook := new(pb.NativeHookConfig)
	if len(command.PluginConfigs) == 0 || proto.Unmarshal(command.PluginConfigs[0].ConfigData, hook) != nil {
		return errors.New("hiprofilerd sent no NativeHookConfig")
	}
	options := p.Session(configs.FromProto(hook))
	if options.Config, err = ResolveStock(options.Config, p.Server.Release, true); err != nil {
		return err
	}
	for _, note := range options.Config.Notes {
		p.warnf("%s", note)
	}
	pids, awaited := Selected(options.Config.Hook)
	switch {
	case len(pids) == 0 && awaited == "":
		return errors.New("the config names no process")
	case hook.SaveFile && hook.FileName == "":
		return errors.New("save_file needs file_name")
	case !hook.SaveFile && ring == nil:
		return errors.New("the request has no buffers, so the recording would go nowhere")
	case !hook.SaveFile:
		options.sink = ring
	}
	if p.server, err = Listen(p.Server); err != nil {
		return err
	}
	session, err := NewSession(options)
	if err != nil {
		return err
	}
	if p.session, p.targets, p.pids = session, p.server.Targets(session), pids; awaited != "" {
		return p.targets.Await(awaited)
	}
	return nil
}

func (p *plugin) finish() error {
	if p.session == nil {
		return nil
	}
	defer func() { p.session, p.targets = nil, nil }()
	return errors.Join(p.targets.Close(), p.session.Finish())
}

func (p *plugin) destroy() error {
	err := p.finish()
	if p.server != nil {
		err = errors.Join(err, p.server.Close())
	}
	p.server, p.state = nil, hiprofiler.Registered
	return err
}

func (p *plugin) warnf(format string, args ...any) { p.Server.Warn(fmt.Sprintf(format, args...)) }
