package cuda

import (
	"hash/maphash"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// Device is a GPU with its primary context, which is kept until the process
// ends because releasing it would free the program's memory.
type Device struct {
	driver  Driver
	context Context
	ordinal int
	name    string
	uuid    UUID
}

// Open creates a context on the device with the given ordinal, and on no other.
func Open(driver Driver, ordinal int) (*Device, error) {
	count, err := driver.DeviceCount()
	if err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= count {
		return nil, errs.Invalidf("there is no GPU %d: this process sees %d", ordinal, count)
	}
	d := &Device{driver: driver, ordinal: ordinal}
	if d.name, d.uuid, err = driver.Identify(ordinal); err != nil {
		return nil, err
	}
	if d.context, err = driver.RetainPrimary(ordinal); err != nil {
		return nil, err
	}
	return d, nil
}

// Driver returns the driver that d was opened on.
func (d *Device) Driver() Driver { return d.driver }

// Context returns d's primary context.
func (d *Device) Context() Context { return d.context }

// Ordinal returns d's number in this process.
func (d *Device) Ordinal() int { return d.ordinal }

// Name returns d's model.
func (d *Device) Name() string { return d.name }

// ProcessID is equal for devices whose users share an address space.
type ProcessID uint64

var processSeed = maphash.MakeSeed()

// Process identifies the process that opened d.
func (d *Device) Process() ProcessID { return ProcessID(maphash.Comparable(processSeed, d.driver)) }

// UUID returns d's identity across processes.
func (d *Device) UUID() UUID { return d.uuid }
