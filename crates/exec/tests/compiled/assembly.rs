//! Lets tests name instructions that are newer than `spirv-as`, by respelling them as raw words.

/// Each instruction's opcode. Those that declare types have no result type.
const OPCODES: &[(&str, usize)] = &[
    ("OpTypeFloat", 22),
    ("OpTypeUntypedPointerKHR", 4417),
    ("OpUntypedVariableKHR", 4418),
    ("OpUntypedAccessChainKHR", 4419),
    ("OpUntypedInBoundsAccessChainKHR", 4420),
    ("OpUntypedPtrAccessChainKHR", 4423),
    ("OpUntypedInBoundsPtrAccessChainKHR", 4424),
    ("OpUntypedPrefetchKHR", 4426),
    ("OpUntypedGroupAsyncCopyKHR", 4434),
    ("OpTypeCooperativeMatrixKHR", 4456),
    ("OpCooperativeMatrixLoadKHR", 4457),
    ("OpCooperativeMatrixStoreKHR", 4458),
    ("OpCooperativeMatrixMulAddKHR", 4459),
    ("OpCooperativeMatrixLoadCheckedINTEL", 6193),
    ("OpCooperativeMatrixStoreCheckedINTEL", 6194),
    ("OpSubgroup2DBlockLoadINTEL", 6231),
    ("OpSubgroup2DBlockLoadTransformINTEL", 6232),
    ("OpSubgroup2DBlockLoadTransposeINTEL", 6233),
    ("OpSubgroup2DBlockPrefetchINTEL", 6234),
    ("OpSubgroup2DBlockStoreINTEL", 6235),
    ("OpSubgroupMatrixMultiplyAccumulateINTEL", 6237),
    ("OpCooperativeMatrixLoadOffsetINTEL", 6239),
    ("OpCooperativeMatrixStoreOffsetINTEL", 6240),
    ("OpPredicatedLoadINTEL", 6258),
    ("OpPredicatedStoreINTEL", 6259),
];

const ENUMERANTS: &[(&str, &str)] = &[
    ("Aligned", "2"),
    ("BFloat16KHR", "0"),
    ("CrossWorkgroup", "5"),
    ("Function", "7"),
    ("Generic", "8"),
    ("Input", "1"),
    ("Workgroup", "4"),
];

pub fn respell(text: &str) -> String {
    text.lines().map(|line| raw(line).unwrap_or_else(|| line.into()) + "\n").collect()
}

/// Every operand must be one word.
fn raw(line: &str) -> Option<String> {
    let words: Vec<_> = line.split(';').next()?.split_whitespace().collect();
    let (name, operands) = match words[..] {
        [_, "=", "OpTypeFloat", _] => return None,
        [id, "=", name, ref rest @ ..] if name.starts_with("OpType") => {
            (name, [&[id], rest].concat())
        }
        [id, "=", name, ty, ref rest @ ..] => (name, [&[ty, id], rest].concat()),
        [name, ref rest @ ..] => (name, rest.to_vec()),
        [] => return None,
    };
    let (_, opcode) = OPCODES.iter().find(|it| it.0 == name)?;
    let number = |word| ENUMERANTS.iter().find(|it| it.0 == word).map_or(word, |it| it.1);
    let operands: Vec<_> = operands.into_iter().map(number).collect();
    // The instruction before might take a raw word for an optional operand, so one without any
    // comes between.
    Some(format!("OpNoLine !{} {}", (1 + operands.len()) << 16 | opcode, operands.join(" ")))
}
