package layer

import (
	"archive/tar"
	"encoding/binary"
	"io"
	"strconv"
	"strings"
)

// Access is the owner and the mode of a file.
type Access struct {
	UID  int    `json:"uid"`
	GID  int    `json:"gid"`
	Mode uint16 `json:"mode"`
}

// accessOf returns nil for an entry that treats all users alike.
func accessOf(header *tar.Header) *Access {
	const readAndExecute, setsID = 0o555, 0o6000
	if header.Mode&(readAndExecute|setsID) == readAndExecute {
		return nil
	}
	return &Access{header.Uid, header.Gid, uint16(header.Mode & 0o7777)}
}

// Capabilities are what setcap gave a program.
type Capabilities struct {
	// Permitted has bit N set for capability number N.
	Permitted uint64 `json:"permitted"`
	// Effective says that they are raised as it starts.
	Effective bool `json:"effective,omitempty"`
}

// capabilitiesOf reads Linux's struct vfs_cap_data: a word of flags, then for
// each half of the set a permitted and an inheritable word.
func capabilitiesOf(header *tar.Header) *Capabilities {
	data, le := []byte(header.PAXRecords["SCHILY.xattr.security.capability"]), binary.LittleEndian
	if len(data) < 12 {
		return nil
	}
	c := &Capabilities{Permitted: uint64(le.Uint32(data[4:])), Effective: data[0]&1 != 0}
	if len(data) >= 20 {
		c.Permitted |= uint64(le.Uint32(data[12:])) << 32
	}
	return c
}

// Account is a user or a group, without its password.
type Account struct {
	Name string `json:"name"`
	ID   int64  `json:"id"`
	// Group is a user's primary group, and Members are a group's other users.
	Group   int64    `json:"group,omitempty"`
	Members []string `json:"members,omitempty"`
}

// readAccounts reads a passwd or a group file, of up to 1 MiB.
func readAccounts(body io.Reader) ([]Account, error) {
	data, err := io.ReadAll(io.LimitReader(body, 1<<20))
	var accounts []Account
	for line := range strings.Lines(string(data)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) < 3 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		a := Account{Name: fields[0]}
		a.ID, _ = strconv.ParseInt(fields[2], 10, 64) // runtimes take a malformed ID for 0
		if len(fields) > 3 {
			a.Group, _ = strconv.ParseInt(fields[3], 10, 64)
		}
		if len(fields) == 4 && fields[3] != "" {
			a.Members = strings.Split(fields[3], ",")
		}
		accounts = append(accounts, a)
	}
	return accounts, err
}
