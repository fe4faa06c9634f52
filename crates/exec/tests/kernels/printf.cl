//! run formats size=2
//!   value f32 1.5
//!   prints 0: 1.50 text 0x1f -3 1,2
//!   prints 1: 3.00 text 0x1f -3 2,3
kernel void formats(float x) {
  int i = get_global_id(0);
  printf("%d: %.2f %s %#lx %hhd %v2hld\n", i, x * (i + 1), "text", 31L, (char)-3, (int2)(1, 2) + i);
}

void __assert_fail(constant char *expression, constant char *file, uint line, constant char *function);

//! run asserts groups=2 size=4
//!   fails a.cl:12: asserts: global id: [6,0,0], local id: [2,0,0] Assertion `i != 6` failed
kernel void asserts(void) {
  if (get_global_id(0) == 6) __assert_fail("i != 6", "a.cl", 12, "asserts");
}
