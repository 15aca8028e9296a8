"""The words that PTX and SASS instructions are made of."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PTX_OPCODES = words("""
    abs activemask add addc alloca and applypriority atom bar barrier bfe bfi bfind bmsk bra brev brkpt brx call clmad
    clusterlaunchcontrol clz cnot copysign cos cp createpolicy cvt cvta discard div dp2a dp4a elect ex2 exit fence fma
    fns getctarank griddepcontrol isspacep istypep ld ldmatrix ldu lg2 lop3 mad mad24 madc mapa match max mbarrier
    membar min mma mov movmatrix mul mul24 multimem nanosleep neg not or pmevent popc prefetch prefetchu prmt rcp red
    redux rem ret rsqrt sad selp set setmaxnreg setp shf shfl shl shr sin slct sqrt st stackrestore stacksave stmatrix
    sub subc suld suq sured sust szext tanh tcgen05 tensormap testp tex tld4 trap txq vabsdiff vabsdiff2 vabsdiff4 vadd
    vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4
    wgmma wmma xor
""")

PTX_TYPES = words("""
    b1 b8 b16 b32 b64 b128 s4 s8 s16 s32 s64 u4 u8 u16 u32 u64 s16x2 u16x2 s8x4 u8x4 f16 f16x2 bf16 bf16x2 tf32 f32
    f32x2 f64 e2m1 e2m3 e3m2 e4m3 e5m2 e2m1x2 e2m3x2 e3m2x2 e4m3x2 e5m2x2 ue8m0 ue8m0x2 pred
""")

PTX_MODIFIERS = words("""
    acq_rel acquire aligned all any approx arrive async ballot bfly branchtargets bulk callprototype cas clamp cluster
    col commit commit_group const cta dec down entry exch expect_tx extern ftz full func gpu global idx inc init launch
    load local maxnreg maxntid minnctapersm mma_async nc noftz param pragma proxy reg relaxed release relu reqntid row
    sat satfinite shared store sync sys tensor test_wait trans try_wait uni visible volatile wait wait_all wait_group
    warp weak wide wrap align v2 v4 v8 rn rz rm rp rna rni rzi rmi rpi
""")
"""The common ones, enough to tell a slip of the finger. PTX has many more."""

SASS_OPCODES = words("""
    ATOM ATOMG ATOMS B2R BAR BMMA BMOV BMSK BPT BRA BREAK BREV BRX BSSY BSYNC CALL CCTL CS2R DADD DEPBAR DFMA DMMA DMUL
    DSETP ELECT ERRBAR EXIT F2F F2FP F2I F2IP FADD FADD2 FCHK FENCE FFMA FFMA2 FLO FMNMX FMUL FMUL2 FRND FSEL FSET FSETP
    HADD2 HFMA2 HGMMA HMMA HMNMX2 HMUL2 HSET2 HSETP2 I2F I2FP I2I IABS IADD IADD3 IDP IGMMA IMAD IMMA IMNMX ISETP JMP
    LD LDC LDCU LDG LDGDEPBAR LDGSTS LDL LDS LDSM LEA LEPC LOP3 MATCH MEMBAR MOV MOVM MUFU NANOSLEEP NOP P2R PLOP3 POPC
    PRMT QGMMA QMMA R2P R2UR RED REDG REDUX RET S2R S2UR SEL SGXT SHF SHFL ST STG STL STS STSM SULD SUST SYNCS TEX TLD
    TLD4 UBLKCP UIADD3 UIMAD UISETP ULDC ULEA ULOP3 UMOV UPRMT USEL USHF UTMALDG UTMASTG VIADD VIMNMX VOTE VOTEU
    WARPGROUP WARPSYNC YIELD
""")
"""The common ones. Each architecture adds its own."""
