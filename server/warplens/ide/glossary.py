"""What the common PTX and SASS instructions do, in a sentence, and where NVIDIA's manuals describe them."""

PTX_MANUAL = "https://docs.nvidia.com/cuda/parallel-thread-execution/index.html"
SASS_MANUAL = "https://docs.nvidia.com/cuda/cuda-binary-utilities/index.html#instruction-set-reference"

_MOVES = "data-movement-and-conversion-instructions"
_FLOATS = "floating-point-instructions"
_INTEGERS = "integer-arithmetic-instructions"
_SYNC = "parallel-synchronization-and-communication-instructions"
_MATRIX = "warp-level-matrix-instructions"

# A chapter's anchor, and its instructions. Each one's own anchor is the chapter's and its name.
_CHAPTERS = {
    _MOVES: {
        "ld": "Loads from memory into registers.",
        "ld.global.nc": "Loads through the read-only cache; nvcc picks it for `const __restrict__` data.",
        "ldu": "Loads a value that is the same for the whole warp.",
        "st": "Stores registers to memory.",
        "mov": "Copies, packs or unpacks registers, or reads a special one. ptxas removes most of these.",
        "cvt": "Converts between number types; the result's type is named first.",
        "cvta": "Turns a generic address into one of a state space, or back. For global memory it is free.",
        "prmt": "Builds a word from any four bytes of two others.",
        "shfl.sync": "Reads a register of another lane of the warp, with no trip through memory.",
        "cp.async": "Starts a copy from global to shared memory that passes through no register.",
        "cp.async.bulk": "Has the copy engine (TMA) move a whole block of bytes in the background.",
        "cp.async.bulk.tensor": "Has the copy engine (TMA) move one tile of a tensor in the background.",
        "cp.async.commit_group": "Closes a batch of the copies begun so far, so that it can be waited for.",
        "mapa": "Finds a shared variable's address in another block of the cluster.",
        "isspacep": "Tests which state space a generic address points into.",
    },
    _FLOATS: {
        "add": "Adds.",
        "sub": "Subtracts.",
        "mul": "Multiplies. With no rounding modifier, ptxas may still fuse it with an add.",
        "fma": "Computes a × b + c with one rounding, at the cost of one instruction.",
        "div": "Divides. `.rn` becomes a long exact sequence; `.approx` and `.full` are short.",
        "rcp": "Computes 1 / x.",
        "sqrt": "Takes a square root. `.rn` becomes a long exact sequence; `.approx` is short.",
        "rsqrt": "Approximates 1 / √x in the special function unit.",
        "sin": "Approximates a sine in the special function unit.",
        "cos": "Approximates a cosine in the special function unit.",
        "ex2": "Approximates 2 to the power x; `expf` is built on it.",
        "lg2": "Approximates the logarithm to base 2; `__logf` is built on it.",
        "tanh": "Approximates a hyperbolic tangent in the special function unit.",
        "min": "Takes the smaller value.",
        "max": "Takes the larger value.",
        "abs": "Takes the absolute value.",
        "neg": "Flips the sign.",
        "copysign": "Gives one value the sign of another.",
        "testp": "Tests for NaN, infinity and the like.",
    },
    _INTEGERS: {
        "mad": "Computes a × b + c; on integers it is mostly index arithmetic.",
        "rem": "Takes a remainder. The hardware has no integer divider, so this becomes many instructions.",
        "popc": "Counts the bits that are set.",
        "clz": "Counts leading zero bits.",
        "brev": "Reverses the order of the bits.",
        "bfind": "Finds the highest significant bit.",
        "bfe": "Extracts a field of bits.",
        "bfi": "Inserts a field of bits.",
        "sad": "Adds the absolute difference of two values to a third.",
        "dp4a": "Adds the dot product of four 8-bit pairs to a 32-bit sum.",
        "dp2a": "Adds the dot product of two 16-bit and two 8-bit values to a 32-bit sum.",
    },
    "logic-and-shift-instructions": {
        "and": "Bitwise and.",
        "or": "Bitwise or.",
        "xor": "Bitwise exclusive or.",
        "not": "Flips each bit.",
        "lop3": "Computes any bitwise function of three inputs, given as a truth table.",
        "shl": "Shifts left.",
        "shr": "Shifts right; a signed type keeps its sign.",
        "shf": "Shifts across a pair of registers, as a rotation needs.",
    },
    "comparison-and-selection-instructions": {
        "setp": "Compares two values and sets a predicate, which `@%p` or `selp` then reads.",
        "set": "Compares two values and gives the answer as a number.",
        "selp": "Picks one of two values by a predicate, with no branch.",
    },
    "control-flow-instructions": {
        "bra": "Jumps. Lanes that disagree run one path after the other.",
        "call": "Calls a function that was not inlined.",
        "ret": "Returns; in a kernel it ends the thread.",
        "exit": "Ends the thread.",
    },
    _SYNC: {
        "atom": "Updates memory atomically and returns the old value.",
        "red": "Updates memory atomically and returns nothing, so the thread needn't wait.",
        "vote.sync": "Combines one predicate from each lane of the warp.",
        "match.sync": "Finds the lanes that hold the same value.",
        "redux.sync": "Reduces one value from each lane in a single instruction.",
        "elect.sync": "Picks one lane of the warp as leader.",
        "activemask": "Gives the lanes that are running together just now.",
        "bar.warp.sync": "Waits for the named lanes of the warp, as `__syncwarp` does.",
        "barrier.cluster": "Arrives at, or waits on, the barrier of the whole cluster.",
        "mbarrier": "Works on a barrier in shared memory that counts arrivals, and bytes that are copied.",
        "griddepcontrol": "Lets a dependent grid start early, or waits for the grid before.",
    },
    "miscellaneous-instructions": {
        "trap": "Aborts the kernel with an error.",
        "nanosleep": "Suspends the thread for about so many nanoseconds.",
        "setmaxnreg": "Gives up or claims registers for a warpgroup while it runs.",
    },
    "texture-instructions": {"tex": "Samples a texture.", "tld4": "Fetches the four texels around a point."},
    "surface-instructions": {"suld": "Loads from a surface.", "sust": "Stores to a surface."},
}
_BARRIER = "Waits until the threads of the block have all arrived, as `__syncthreads` does.", f"{_SYNC}-bar"
_FENCE = "Orders this thread's memory accesses as others see them. It waits for no thread.", f"{_SYNC}-membar"

PTX: dict[str, tuple[str, str]] = {
    name: (text, f"{chapter}-{name.replace('.', '-').replace('_', '-')}")
    for chapter, texts in _CHAPTERS.items()
    for name, text in texts.items()
} | {
    "bar": _BARRIER,
    "barrier": _BARRIER,
    "membar": _FENCE,
    "fence": _FENCE,
    "cp.async.wait_group": ("Waits until at most so many batches of copies are unfinished.", f"{_MOVES}-cp-async"),
    "prefetch": ("Brings a line into a cache ahead of its use.", f"{_MOVES}-prefetch-prefetchu"),
    "mma": ("The warp multiplies and accumulates small matrices on the tensor cores.", f"{_MATRIX}-mma"),
    "wmma": ("Loads, multiplies or stores the tensor-core fragments of `nvcuda::wmma`.", f"{_MATRIX}-wmma-mma"),
    "ldmatrix": ("The warp loads tiles from shared memory, laid out as `mma` wants them.", f"{_MATRIX}-ldmatrix"),
    "stmatrix": ("The warp stores tiles in the layout of `mma` to shared memory.", f"{_MATRIX}-stmatrix"),
    "wgmma": (
        "Four warps multiply matrices in the background on Hopper's tensor cores, reading shared memory.",
        "asynchronous-warpgroup-level-matrix-instructions",
    ),
    "tcgen05": ("Drives Blackwell's tensor cores, or the tensor memory that they add into.", "tcgen05-instructions"),
}
"""Each with its anchor in the manual."""

INTEGER_TOO = ("add", "sub", "mul", "div", "min", "max", "abs", "neg")
ON_INTEGERS = {
    "mul": "Multiplies. `.wide` keeps all bits of the product, and is mostly address arithmetic.",
    "div": "Divides. The hardware has no integer divider, so this becomes many instructions.",
}

PTX_MODIFIERS = {
    "global": "device memory",
    "shared": "the block's on-chip memory",
    "local": "the thread's own stack, which lies in slow device memory",
    "const": "constant memory",
    "param": "a parameter",
    "nc": "through the read-only cache",
    "volatile": "never dropped or merged",
    "v2": "two elements at once",
    "v4": "four elements at once",
    "v8": "eight elements at once",
    "rn": "rounds to nearest, ties to even",
    "rz": "rounds toward zero",
    "rm": "rounds down",
    "rp": "rounds up",
    "rni": "rounds to the nearest integer",
    "rzi": "drops the fraction",
    "approx": "quick, and not correctly rounded",
    "full": "quick, and good over the whole range",
    "ftz": "takes subnormal numbers as zero",
    "sat": "clamps the result",
    "wide": "the result is twice as wide",
    "lo": "the low half of the product",
    "hi": "the high half of the product",
    "uni": "all lanes go the same way",
    "aligned": "the whole warp must run it together",
    "relaxed": "atomic, but orders nothing else",
    "acquire": "later accesses stay after it",
    "release": "earlier accesses stay before it",
    "cta": "as the block sees it",
    "gpu": "as the whole device sees it",
    "sys": "as the host and other devices see it too",
    "f16": "half precision",
    "f16x2": "two halves packed in one register",
    "bf16": "bfloat16",
    "bf16x2": "two bfloat16 packed in one register",
    "tf32": "float's range with 10 bits of mantissa",
    "f32": "single precision",
    "f64": "double precision, which most GeForce cards run very slowly",
}

_SASS = {
    "LDG": "Loads from global memory.",
    "STG": "Stores to global memory.",
    "LDS": "Loads from shared memory.",
    "STS": "Stores to shared memory.",
    "LDL": "Loads from the thread's stack: a spill, or an array indexed at run time.",
    "STL": "Stores to the thread's stack: a spill, or an array indexed at run time.",
    "LD": "Loads through a generic address, whose state space is found at run time.",
    "ST": "Stores through a generic address, whose state space is found at run time.",
    "LDC ULDC LDCU": "Reads constant memory, where the kernel's parameters are too.",
    "LDSM": "Loads tiles from shared memory for the tensor cores.",
    "LDGSTS": "Copies from global to shared memory in the background; it comes of `cp.async`.",
    "UTMALDG UTMASTG UBLKCP": "Starts a bulk copy by the copy engine (TMA).",
    "ATOM ATOMG ATOMS": "Updates memory atomically and returns the old value.",
    "RED REDG": "Updates memory atomically and returns nothing.",
    "FFMA": "Computes a × b + c in single precision.",
    "FADD FMUL": "Adds or multiplies in single precision.",
    "DFMA DADD DMUL": "Double-precision arithmetic.",
    "HFMA2 HADD2 HMUL2": "Arithmetic on two packed halves. ptxas also uses HFMA2 just to load a constant.",
    "FMNMX IMNMX VIMNMX HMNMX2": "Takes a minimum or a maximum.",
    "MUFU": "Has the special function unit approximate a reciprocal, root, sine, power or logarithm.",
    "HMMA IMMA DMMA QMMA": "A warp's matrix product on the tensor cores.",
    "HGMMA IGMMA QGMMA": "A warpgroup's matrix product on the tensor cores; it comes of `wgmma`.",
    "IMAD UIMAD": "Computes a × b + c on integers. It also serves for moves, shifts and addresses.",
    "IADD IADD3 UIADD3 VIADD": "Adds integers.",
    "LEA ULEA": "Shifts and adds, to make an address.",
    "LOP3 ULOP3 PLOP3": "Computes any logical function of three inputs.",
    "SHF USHF": "Shifts.",
    "PRMT": "Builds a word from any four bytes of two others.",
    "ISETP FSETP DSETP HSETP2 UISETP": "Compares, and sets a predicate.",
    "SEL FSEL USEL": "Picks one of two values by a predicate.",
    "F2F F2FP F2I I2F I2FP I2I": "Converts between number types.",
    "MOV UMOV": "Copies a register or a constant.",
    "S2R S2UR CS2R": "Reads a special register, such as the thread's index.",
    "SHFL": "Reads a register of another lane.",
    "VOTE VOTEU": "Combines one predicate from each lane.",
    "REDUX": "Reduces one value from each lane.",
    "BAR": "Waits at the block's barrier.",
    "MEMBAR FENCE": "Orders memory accesses.",
    "BSSY BSYNC WARPSYNC": "Brings lanes together again after they have parted.",
    "BRA": "Jumps.",
    "CALL": "Calls a function, often the slow path of a division or a square root.",
    "RET": "Returns from a function.",
    "EXIT": "Ends the thread.",
    "NOP": "Does nothing; it pads the code.",
}
SASS = {name: text for names, text in _SASS.items() for name in names.split()}
SASS_MODIFIERS = {
    "E": "a 64-bit address",
    "64": "64 bits at once",
    "128": "128 bits at once",
    "CONSTANT": "through the read-only cache",
    "WIDE": "a 64-bit result",
    "FTZ": "takes subnormal numbers as zero",
}
