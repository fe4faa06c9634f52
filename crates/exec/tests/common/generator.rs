//! Seeded random numbers, and random kernels on integers that are also C.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub const WIDTH: u32 = 96;
pub const HEIGHT: u32 = 12;

pub struct Random(TestRng);

impl Random {
    pub fn new() -> Self {
        Self(TestRng::deterministic_rng(RngAlgorithm::XorShift))
    }

    pub fn word(&mut self) -> u32 {
        self.0.next_u32()
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// `x` differs within a row, `y` between rows, and `n` nowhere.
    fn expression(&mut self, depth: u32) -> String {
        if depth == 0 || self.below(4) == 0 {
            return self.pick(&["x", "y", "y", "n", "a", "b", "c", "d", "1u", "3u", "16u"]).into();
        }
        let (left, right) = (self.expression(depth - 1), self.expression(depth - 1));
        match self.below(12) {
            0 => format!("in[{left} % 256]"),
            1 => format!("in[(int)(x + {left} % 64) + 1]"),
            2 => format!("own[{left} % 4]"),
            3 => format!("({left} {} ({right} % 7 + 1))", self.pick(&["/", "%", "<<", ">>"])),
            4 => format!("({} ? {left} : {right})", self.condition()),
            _ => format!("({left} {} {right})", self.pick(&["+", "+", "-", "*", "^", "&"])),
        }
    }

    fn condition(&mut self) -> String {
        format!("{} % 8 < {}", self.expression(1), 1 + self.below(6))
    }

    fn statements(&mut self, depth: u32, in_loop: bool, jumps: bool) -> String {
        (0..1 + self.below(3)).map(|_| self.statement(depth, in_loop, jumps)).collect()
    }

    fn statement(&mut self, depth: u32, in_loop: bool, jumps: bool) -> String {
        let target = self.pick(&["a", "b", "c", "d"]);
        match self.below(12) {
            0..=2 if depth > 0 => {
                let [yes, no] = [(); 2].map(|()| self.statements(depth - 1, in_loop, jumps));
                format!("if ({}) {{ {yes} }} else {{ {no} }}\n", self.condition())
            }
            3..=5 if depth > 0 => {
                let (count, body) = (self.expression(1), self.statements(depth - 1, true, jumps));
                format!("for (uint i = 0; i < {count} % 5; i++) {{ {target} += i; {body} }}\n")
            }
            6 | 7 if in_loop => {
                format!(
                    "if ({}) {};\n",
                    self.condition(),
                    self.pick(&["break", "continue", "return"])
                )
            }
            8 if jumps => {
                format!("if ({} && fuel++ < 3) goto l{};\n", self.condition(), self.below(3))
            }
            9 => format!("own[{} % 4] = {target};\n", self.expression(1)),
            10 => format!("{{ uint t = {target}; {target} = b; b = t; }}\n"),
            _ => format!("{target} = {};\n", self.expression(2)),
        }
    }

    pub fn kernel(&mut self, index: usize) -> String {
        let part =
            |label| format!("l{label}: {}", self.statements(3, false, index.is_multiple_of(4)));
        let body: String = (0..3).map(part).collect();
        format!(
            "KERNEL(k{index}) {{ uint x = X, y = Y, a = 0, b = n, c = y, d = 1, fuel = 0, own[4] = {{0}};
             {body} out[y * {WIDTH} + x] = a + 3 * b + 5 * c + 7 * d; }}\n"
        )
    }
}

pub const FOR_DEVICE: &str = "
#define KERNEL(name) kernel void name(global uint *out, global const uint *in, uint n)
#define X get_global_id(0)
#define Y get_global_id(1)
";
