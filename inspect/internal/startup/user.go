package startup

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/layer"
)

// user is who a process is, and what it may do.
type user struct {
	// written is USER[:GROUP], by name or number, as the runtime is given it.
	written string
	// assigned says that the cluster may put another user in its place.
	assigned bool
	// known says that id and groups are settled, and anyGroup that it may be in more.
	known, anyGroup bool
	id              int64
	groups          []int64
	// bounding has bit N set if the container may hold capability N, and dropped
	// if it says that it may not.
	bounding, dropped uint64
}

// capabilities are in the order of their numbers in linux/capability.h.
var capabilities = strings.Fields(`CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
	NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN
	SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG
	WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`)

const (
	allCapabilities = ^uint64(0)
	// defaultCapabilities are the fourteen that Docker and containerd grant.
	defaultCapabilities uint64 = 0xa80425fb
	dacOverride         uint64 = 1 << 1
)

// capabilitySet returns those that a list names, and whether it says ALL.
func capabilitySet(list []corev1.Capability) (set uint64, all bool) {
	for _, c := range list {
		name := strings.TrimPrefix(strings.ToUpper(string(c)), "CAP_")
		if i := slices.Index(capabilities, name); i >= 0 {
			set |= 1 << i
		}
		all = all || name == "ALL"
	}
	return set, all
}

func newUser(image Image, c Container) user {
	s := c.security()
	u := user{written: cmp.Or(image.User, "0"), bounding: allCapabilities}
	u.anyGroup = c.Spec != nil && c.Pod == nil
	u.assigned = u.anyGroup && !c.Compose && s.RunAsUser == nil
	if s.RunAsUser != nil {
		u.written = strconv.FormatInt(*s.RunAsUser, 10)
	}
	if s.RunAsGroup != nil {
		name, _, _ := strings.Cut(u.written, ":")
		u.written = name + ":" + strconv.FormatInt(*s.RunAsGroup, 10)
	}
	if c.Pod != nil && c.Pod.SecurityContext != nil {
		u.groups = slices.Clone(c.Pod.SecurityContext.SupplementalGroups)
		if group := c.Pod.SecurityContext.FSGroup; group != nil {
			u.groups = append(u.groups, *group)
		}
	}
	// Whoever runs an image that is only named may grant it anything.
	if c.Spec == nil || isTrue(s.Privileged) {
		return u
	}
	asked := cmp.Or(s.Capabilities, &corev1.Capabilities{})
	add, addAll := capabilitySet(asked.Add)
	drop, dropAll := capabilitySet(asked.Drop)
	switch {
	case addAll:
	case dropAll:
		u.bounding, u.dropped = add, ^add
	default:
		u.bounding = defaultCapabilities | add
	}
	// Runtimes differ on one that is both added and dropped.
	u.bounding, u.dropped = u.bounding&^(drop&^add), u.dropped|drop&^add
	return u
}

// account looks for a name or a number in a passwd or group file. sure is false
// if the file is not in view.
func (t *tracer) account(file, name string) (found *layer.Account, sure bool) {
	node := t.lookup(file)
	accounts := node.Content().Accounts
	for i, a := range accounts {
		if a.Name == name || strconv.FormatInt(a.ID, 10) == name {
			return &accounts[i], true
		}
	}
	return nil, node.Outcome == layer.Absent || accounts != nil
}

// identify settles the IDs of USER[:GROUP]. It returns the part that the image
// lacks, if any, with the file that lacks it.
func (t *tracer) identify(written string) (name, file string) {
	t.user.written, t.user.known = written, false
	name, group, _ := strings.Cut(written, ":")
	if !cmdline.Known(written) || strings.Contains(written, "$") {
		return "", ""
	}
	id, err := strconv.ParseInt(cmp.Or(name, "0"), 10, 64)
	account, sure := t.account("/etc/passwd", cmp.Or(name, "0"))
	switch {
	case account == nil && err != nil && sure:
		return name, "/etc/passwd"
	case account == nil && err != nil:
		return "", ""
	case account == nil:
		account = &layer.Account{ID: id}
	}
	groups := append(slices.Clone(t.user.groups), account.Group)
	for _, g := range t.lookup("/etc/group").Content().Accounts {
		if slices.Contains(g.Members, account.Name) {
			groups = append(groups, g.ID)
		}
	}
	if gid, err := strconv.ParseInt(group, 10, 64); err == nil {
		groups = append(groups, gid)
	} else if group != "" {
		named, sure := t.account("/etc/group", group)
		if named == nil && sure {
			return group, "/etc/group"
		}
		if named != nil {
			groups = append(groups, named.ID)
		}
		t.user.anyGroup = t.user.anyGroup || named == nil
	}
	t.user.id, t.user.groups, t.user.known = account.ID, groups, true
	return "", ""
}

// resolveUser does what the runtime does with the container's user, and reports
// whether the start may go on.
func (t *tracer) resolveUser() bool {
	name, file := t.identify(t.user.written)
	t.user.known = t.user.known && !t.user.assigned
	if name != "" {
		t.cannotStart(Fault{
			Doubtful: t.user.assigned,
			Message:  fmt.Sprintf("the container runs as %s, and %s is not in the image's %s", quote(t.user.written), quote(name), file),
			Remedy:   fmt.Sprintf("Give the user and group as numbers, such as USER 65532:65532, or add the account to %s in the last stage of the build.", file),
		})
	}
	return !t.Failed()
}

// become changes the user as a wrapper does, and reports whether it can.
func (t *tracer) become(written, wrapper string) bool {
	name, file := t.identify(written)
	if name != "" {
		t.cannotStart(Fault{
			Message: fmt.Sprintf("%s changes to %s, which is not in the image's %s", quote(wrapper), quote(name), file),
			Remedy:  "Add the account in the last stage of the build, or give it as a number.",
		})
	}
	return !t.Failed()
}

// The bits of a mode.
const (
	mayExecute = 1
	mayRead    = 4
)

// denies returns the owner and mode of a file if they keep the user from doing
// all that the bits say.
func (t *tracer) denies(file layer.Node, bits uint16) *layer.Access {
	if !t.user.known || t.user.id == 0 || t.touched.covers(file.Path) {
		return nil
	}
	access := file.Content().Access
	if access == nil {
		return nil
	}
	granted := access.Mode
	switch {
	case int64(access.UID) == t.user.id:
		granted >>= 6
	case slices.Contains(t.user.groups, int64(access.GID)):
		granted >>= 3
	case t.user.anyGroup:
		granted |= granted >> 3
	}
	if granted&bits == bits {
		return nil
	}
	return access
}

// closed returns the fault of a file that the user cannot reach, or cannot use as the bits say.
func (t *tracer) closed(subject, name string, file layer.Node, bits uint16) *Fault {
	fault := func(what string, access *layer.Access) *Fault {
		return &Fault{
			Message: fmt.Sprintf("%s %s closed to user %d: its mode is %04o and its owner %d:%d", subject, what, t.user.id, access.Mode, access.UID, access.GID),
			Remedy:  "Open it to everyone, as COPY --chmod=755 or chmod a+rX does, or run the container as its owner.",
		}
	}
	for dir := path.Dir(file.Path); dir != "/"; dir = path.Dir(dir) {
		if access := t.denies(t.inImage(dir), mayExecute); access != nil {
			return fault("is in "+quote(dir)+", which is", access)
		}
		if dir == t.Dir && !path.IsAbs(name) { // the runtime has entered it already
			break
		}
	}
	if access := t.denies(file, bits); access != nil {
		return fault("is", access)
	}
	return nil
}

// readable reports whether the user may read a file, and faults it if not.
func (t *tracer) readable(subject, name string, file layer.Node) bool {
	fault := t.closed(subject, name, file, mayRead)
	if fault != nil {
		t.cannotStart(*fault)
	}
	return fault == nil
}

// permitted reports whether the process may execute a file, and faults it if not.
func (t *tracer) permitted(s *start, subject, name string, file layer.Node) bool {
	content := file.Content()
	if fault := t.closed(subject, name, file, mayExecute); fault != nil {
		// containerd leaves any user its capabilities until the command is executed.
		// A script must then be read without them.
		fault.Doubtful = s.direct && t.user.bounding&dacOverride != 0
		unreadable := content.Script != nil && t.closed(subject, name, file, mayRead) != nil
		fault.Doubtful = fault.Doubtful && !unreadable
		t.cannotStart(*fault)
		return fault.Doubtful
	}
	// See "Safety checking for capability-dumb binaries" in capabilities(7).
	if content.Capabilities == nil || !content.Capabilities.Effective || t.touched.covers(file.Path) {
		return true
	}
	var lacking []string
	for i, capability := range capabilities {
		if content.Capabilities.Permitted&^t.user.bounding&(1<<i) != 0 {
			lacking = append(lacking, capability)
		}
	}
	if lacking == nil {
		return true
	}
	// A cluster that assigns the user may also add capabilities.
	doubtful := t.user.assigned && content.Capabilities.Permitted&t.user.dropped == 0
	list := strings.Join(lacking, ", ")
	t.cannotStart(Fault{
		Doubtful: doubtful,
		Message:  fmt.Sprintf("%s has the file capability %s, which the container lacks, so the kernel refuses to execute it", subject, list),
		Remedy:   fmt.Sprintf("Add %s to the container's capabilities (securityContext.capabilities.add, or cap_add), or build the image without setcap.", list),
	})
	return doubtful
}
