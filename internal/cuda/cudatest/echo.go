package cudatest

import (
	"encoding/binary"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
)

// EchoPTX holds a kernel that stores at out an Echo of how it was launched:
//
//	echo(Echo *out, int i32, long i64, double f64, float f32)
const EchoPTX = `
.version 6.3
.target sm_75
.address_size 64

.visible .entry echo(.param .u64 out, .param .u32 i32, .param .u64 i64, .param .f64 f64, .param .f32 f32)
{
	.reg .b64 %out, %long;
	.reg .b32 %word;
	ld.param.b64 %out, [out];
	ld.param.b64 %long, [i64]; st.b64 [%out], %long;
	ld.param.b64 %long, [f64]; st.b64 [%out+8], %long;
	ld.param.b32 %word, [i32]; st.b32 [%out+16], %word;
	ld.param.b32 %word, [f32]; st.b32 [%out+20], %word;
	mov.u32 %word, %nctaid.x;  st.b32 [%out+24], %word;
	mov.u32 %word, %nctaid.y;  st.b32 [%out+28], %word;
	mov.u32 %word, %nctaid.z;  st.b32 [%out+32], %word;
	mov.u32 %word, %ntid.x;    st.b32 [%out+36], %word;
	mov.u32 %word, %ntid.y;    st.b32 [%out+40], %word;
	mov.u32 %word, %ntid.z;    st.b32 [%out+44], %word;
	ret;
}
`

// EchoParams is the parameters of echo, for encoding/binary.
type EchoParams struct {
	Out uint64
	I32 int32
	_   [4]byte
	I64 int64
	F64 float64
	F32 float32
}

// Echo is what echo stores.
type Echo struct {
	I64         int64
	F64         float64
	I32         int32
	F32         float32
	Grid, Block [3]int32
}

// DefineEcho gives m the twin of echo.
func DefineEcho(m *cudasim.Machine) {
	extent := func(d cuda.Dim) [3]int32 { return [3]int32{int32(d.X), int32(d.Y), int32(d.Z)} }
	m.Define("echo", func(l *cudasim.Launch) error {
		var p EchoParams
		if _, err := binary.Decode(l.Params, binary.LittleEndian, &p); err != nil {
			return err
		}
		echo := Echo{p.I64, p.F64, p.I32, p.F32, extent(l.Grid), extent(l.Block)}
		out, err := l.Memory(cuda.Ptr(p.Out), binary.Size(echo))
		if err != nil {
			return err
		}
		_, err = binary.Encode(out, binary.LittleEndian, echo)
		return err
	})
}
