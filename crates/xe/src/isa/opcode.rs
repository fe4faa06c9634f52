//! The opcodes, each with its number, its name and the format of its other bits.

/// How the bits after the opcode are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Bare,
    Sync,
    Unary,
    Binary,
    Math,
    Ternary,
    Systolic,
    Send,
    /// A branch with one target, and one with two.
    Jump,
    Branch,
}

/// Defines an enum of the values that a field can have.
macro_rules! coded {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $code:literal $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {
            $($variant = $code,)*
        }

        impl $type {
            pub(super) fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// As Intel's assembler spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}
pub(super) use coded;

macro_rules! opcodes {
    ($($format:ident: $($variant:ident = $code:literal $name:literal),*;)*) => {
        coded!(Opcode { $($($variant = $code $name,)*)* });

        impl Opcode {
            pub(super) fn format(self) -> Format {
                match self {
                    $($(Self::$variant)|* => Format::$format,)*
                }
            }
        }
    };
}

opcodes! {
    Bare: Illegal = 0x00 "illegal", Nop = 0x60 "nop";
    Sync: Sync = 0x01 "sync";
    Jump: Jmpi = 0x20 "jmpi", Brd = 0x21 "brd", Endif = 0x25 "endif", While = 0x27 "while",
        Calla = 0x2b "calla", Call = 0x2c "call", Ret = 0x2d "ret", Join = 0x2f "join";
    Branch: If = 0x22 "if", Brc = 0x23 "brc", Else = 0x24 "else", Break = 0x28 "break",
        Cont = 0x29 "cont", Halt = 0x2a "halt", Goto = 0x2e "goto";
    Send: Send = 0x31 "send", Sendc = 0x32 "sendc";
    Math: Math = 0x38 "math";
    Unary: Frc = 0x43 "frc", Rndu = 0x44 "rndu", Rndd = 0x45 "rndd", Rnde = 0x46 "rnde",
        Rndz = 0x47 "rndz", Lzd = 0x4a "lzd", Fbh = 0x4b "fbh", Fbl = 0x4c "fbl",
        Cbit = 0x4d "cbit", Mov = 0x61 "mov", Not = 0x64 "not", Bfrev = 0x77 "bfrev";
    Binary: Add = 0x40 "add", Mul = 0x41 "mul", Avg = 0x42 "avg", Mac = 0x48 "mac",
        Mach = 0x49 "mach", Addc = 0x4e "addc", Subb = 0x4f "subb", Macl = 0x53 "macl",
        Srnd = 0x54 "srnd", Sel = 0x62 "sel", Movi = 0x63 "movi", And = 0x65 "and",
        Or = 0x66 "or", Xor = 0x67 "xor", Shr = 0x68 "shr", Shl = 0x69 "shl", Asr = 0x6c "asr",
        Ror = 0x6e "ror", Rol = 0x6f "rol", Cmp = 0x70 "cmp", Cmpn = 0x71 "cmpn",
        Bfi1 = 0x79 "bfi1";
    Ternary: Add3 = 0x52 "add3", Dp4a = 0x58 "dp4a", Mad = 0x5b "mad", Madm = 0x5d "madm",
        Bfn = 0x6b "bfn", Csel = 0x72 "csel", Bfe = 0x78 "bfe", Bfi2 = 0x7a "bfi2";
    Systolic: Dpas = 0x59 "dpas";
}

impl Opcode {
    /// Whether negating a source inverts its bits.
    pub fn is_logical(self) -> bool {
        matches!(self, Self::Not | Self::And | Self::Or | Self::Xor)
    }
}

coded! {
    /// `Log` and `Exp` are to the base 2. The last two start a division and a square root that
    /// `madm` then refines.
    MathFunction {
        Inv = 0x1 "inv",
        Log = 0x2 "log",
        Exp = 0x3 "exp",
        Sqrt = 0x4 "sqt",
        Rsqrt = 0x5 "rsqt",
        Sin = 0x6 "sin",
        Cos = 0x7 "cos",
        Invm = 0xe "invm",
        Rsqrtm = 0xf "rsqtm",
    }
}

impl MathFunction {
    pub fn is_macro(self) -> bool {
        matches!(self, Self::Invm | Self::Rsqrtm)
    }
}

coded!(SyncFunction {
    Nop = 0x0 "nop",
    AllReads = 0x2 "allrd",
    AllWrites = 0x3 "allwr",
    Flush = 0xc "flush",
    Fence = 0xd "fence",
    Barrier = 0xe "bar",
    Host = 0xf "host",
});
