"""The small C++ functions that generated kernels call."""

from __future__ import annotations

import re

__all__ = ["ELEMENT", "helpers_for"]

ELEMENT = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "uint2", 16: "uint4"}
_INLINE = "__device__ __forceinline__"

# Helpers by the name that the kernel calls, each printed only if it is used.
_HELPERS = {
    "load": f"""template <class Vector, class Element>
{_INLINE} Vector load(const Element* from) {{
  return *reinterpret_cast<const Vector*>(from);
}}""",
    "store": f"""template <class Vector, class Element>
{_INLINE} void store(Element* to, Vector value) {{
  *reinterpret_cast<Vector*>(to) = value;
}}""",
    "copy_async": f"""// Starts a copy from global to shared memory that passes through no register.
template <class Vector, class Element>
{_INLINE} void copy_async(Element* to, const Element* from) {{
#if __CUDA_ARCH__ >= 800
  const unsigned address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  if (sizeof(Vector) == 16) {{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from));
  }} else {{
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from),
                 "n"(sizeof(Vector)));
  }}
#else
  *reinterpret_cast<Vector*>(to) = *reinterpret_cast<const Vector*>(from);
#endif
}}""",
    "await_copies": f"""{_INLINE} void await_copies() {{
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}}""",
    "await_previous_kernel": f"""\
// Lets a launch with programmatic stream serialization start while the kernel before it ends.
// No pointer is __restrict__, because read-only loads may be moved above this.
{_INLINE} void await_previous_kernel() {{
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");  // The next one still waits for this to end.
#endif
}}""",
    "prefetch": f"""{_INLINE} void prefetch(const void* from) {{
#if __CUDA_ARCH__ >= 900
  asm volatile("prefetch.global.L2::evict_last [%0];" ::"l"(from));
#endif
}}""",
    "Held": """\
// A chunk on its way to shared memory. A thread starts all its reads before it stores any.
template <class Vector>
struct Held {
  int to = -1;
  Vector value;
};""",
    "divide|modulo": f"""// x / by in one multiplication, which is exact while 0 <= x * by < 2^32.
{_INLINE} int divide(unsigned x, unsigned by) {{
  return __umulhi(x, 0xffffffffu / by + 1);
}}""",
    "modulo": f"""{_INLINE} int modulo(int x, int by) {{
  return x - divide(x, by) * by;
}}""",
    "opaque": f"""\
// x itself. The optimiser would spread its terms over every use, and take long to do it.
{_INLINE} int opaque(int x) {{
  asm("" : "+r"(x));
  return x;
}}""",
    "halves": f"""// A word made of half A of a and half B of b.
template <int A, int B>
{_INLINE} unsigned halves(unsigned a, unsigned b) {{
  return __byte_perm(a, b, 0x5410 + 0x22 * A + 0x2200 * B);
}}""",
    "bytes": f"""// A word made of byte A of a, byte B of b, and so on.
template <int A, int B, int C, int D>
{_INLINE} unsigned bytes(unsigned a, unsigned b, unsigned c, unsigned d) {{
  return __byte_perm(__byte_perm(a, b, 0x40 + A + 16 * B), __byte_perm(c, d, 0x40 + C + 16 * D),
                     0x5410);
}}""",
    "joined": f"""{_INLINE} unsigned long long joined(unsigned low, unsigned high) {{
  return static_cast<unsigned long long>(high) << 32 | low;
}}""",
    "write": f"""// Writes global memory.
template <class Vector>
{_INLINE} void write(void* to, Vector v) {{
  *static_cast<Vector*>(to) = v;
}}""",
}


# For each vector type: PTX's name for it, its registers, and those as C++ outputs.
_READS = {
    "unsigned char": ("u8", "%0", '"=r"(v)'),
    "unsigned short": ("u16", "%0", '"=r"(v)'),
    "unsigned": ("u32", "%0", '"=r"(v)'),
    "uint2": ("v2.u32", "{%0, %1}", '"=r"(v.x), "=r"(v.y)'),
    "uint4": ("v4.u32", "{%0, %1, %2, %3}", '"=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)'),
}

_READ = f"""\
// Reads global memory. Asking L2 to evict these lines last makes it write the stores back
// sooner and in order, which DRAM serves faster.
template <class Vector>
{_INLINE} Vector read(const void* from);"""


def _read(vector: str, prefetch: int) -> str:
    kind, registers, outputs = _READS[vector]
    count = registers.count("%")
    instruction = f"ld.global.L2::cache_hint{f'.L2::{prefetch}B' if prefetch else ''}.{kind}"
    return f"""template <>
{_INLINE} {vector} read<{vector}>(const void* from) {{
#if __CUDA_ARCH__ >= 800
  unsigned long long policy;
  asm("createpolicy.fractional.L2::evict_last.b64 %0;" : "=l"(policy));
  {vector if count > 1 else "unsigned"} v;
  asm volatile("{instruction} {registers}, [%{count}], %{count + 1};"
      : {outputs}
      : "l"(from), "l"(policy));
  return v;
#else
  return *static_cast<const {vector}*>(from);
#endif
}}"""


# For each type of several words: PTX's name for it, its registers, and those as C++ inputs.
_WRITES = {
    "uint2": ("v2.u32", "{%1, %2}", '"r"(v.x), "r"(v.y)'),
    "uint4": ("v4.u32", "{%1, %2, %3, %4}", '"r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w)'),
    "ulonglong2": ("v2.u64", "{%1, %2}", '"l"(v.x), "l"(v.y)'),
}


def _write(vector: str) -> str:
    kind, registers, inputs = _WRITES[vector]
    return f"""\
#ifdef __CUDA_ARCH__
// In PTX, because the compiler may split an assignment into one store for each word.
template <>
{_INLINE} void write<{vector}>(void* to, {vector} v) {{
  asm volatile("st.global.{kind} [%0], {registers};"
      :: "l"(to), {inputs});
}}
#endif"""


def helpers_for(body: str, prefetch: int) -> list[str]:
    """The definitions that a kernel's body needs."""
    reads = [_read(vector, prefetch) for vector in _READS if f"read<{vector}>" in body]
    used = [text for name, text in _HELPERS.items() if re.search(rf"\b(?:{name})[<(]", body)]
    writes = [_write(vector) for vector in _WRITES if f"write<{vector}>" in body]
    return [*([_READ] if reads else []), *reads, *used, *writes]
