#include "driver/stubs.h"

#include <atomic>

#include "driver/entry_points.h"
#include "driver/functions.h"
#include "driver/report.h"

// Each stub takes 16 bytes, and passes its number in a register that is free at a call.
#define GPUSEAT_EXPORTED_STUB(name) \
  ".globl " #name "\n.type " #name ", %function\n.size " #name ", 16\n" #name ": gpuseat_stub\n"

#if defined(__x86_64__)
asm(R"(
.macro gpuseat_enter
  endbr64
  mov $.Lnumber, %r11d
  jmp .Lpass
.endm
.macro gpuseat_pass
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
    push %\register
    .cfi_adjust_cfa_offset 8
  .endr
  sub $128, %rsp
  .cfi_adjust_cfa_offset 128
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\n, 16 * \n(%rsp)
  .endr
  mov %r11, %rdi
  call gpuseat_pass_stub
  mov %rax, %r11
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups 16 * \n(%rsp), %xmm\n
  .endr
  add $128, %rsp
  .cfi_adjust_cfa_offset -128
  .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
    pop %\register
    .cfi_adjust_cfa_offset -8
  .endr
  jmp *%r11
.endm
)");
#elif defined(__aarch64__)
// Hint 34 is the landing pad `bti c`, under a name that every assembler knows.
asm(R"(
.macro gpuseat_enter
  hint 34
  mov x16, .Lnumber
  b .Lpass
.endm
.macro gpuseat_pairs move
  \move x0, x1, [sp, 16]
  \move x2, x3, [sp, 32]
  \move x4, x5, [sp, 48]
  \move x6, x7, [sp, 64]
  \move x8, x9, [sp, 80]
  \move q0, q1, [sp, 96]
  \move q2, q3, [sp, 128]
  \move q4, q5, [sp, 160]
  \move q6, q7, [sp, 192]
.endm
.macro gpuseat_pass
  stp x29, x30, [sp, -224]!
  .cfi_def_cfa_offset 224
  .cfi_offset 29, -224
  .cfi_offset 30, -216
  mov x29, sp
  gpuseat_pairs stp
  mov x0, x16
  bl gpuseat_pass_stub
  mov x16, x0
  gpuseat_pairs ldp
  ldp x29, x30, [sp], 224
  .cfi_restore 29
  .cfi_restore 30
  .cfi_def_cfa_offset 0
  br x16
.endm
)");
#else
#error "there are no stubs for this processor"
#endif

// clang-format off
asm(".pushsection .text\n"
    ".set .Lnumber, 0\n"
    ".macro gpuseat_stub\ngpuseat_enter\n.balign 16\n.set .Lnumber, .Lnumber + 1\n.endm\n"
    ".balign 16\n"
    ".globl gpuseat_stubs\n.hidden gpuseat_stubs\ngpuseat_stubs:\n"
    ".cfi_startproc\n"
    GPUSEAT_LAUNCHES(GPUSEAT_EXPORTED_STUB)
    ".irp name," GPUSEAT_OTHER_ENTRY_POINTS "\n"
    ".globl \\name\n.type \\name, %function\n.size \\name, 16\n\\name: gpuseat_stub\n"
    ".endr\n"
    ".rept 2048 - .Lnumber\ngpuseat_stub\n.endr\n"
    ".Lpass: gpuseat_pass\n"
    ".cfi_endproc\n"
    ".popsection\n");
// clang-format on

// NOLINTNEXTLINE(modernize-avoid-c-arrays)
extern "C" [[gnu::visibility("hidden")]] char gpuseat_stubs[2048][16];

namespace gpuseat::driver {
namespace {

constinit std::size_t first_spare = 0;

struct Target {
  std::atomic<void*> function;
  std::atomic<Work> work;
};
constinit std::array<Target, std::size(gpuseat_stubs)> targets{};

/// For a program that was linked with a newer driver than this one.
int missing_function() { return kNotFound; }

}  // namespace

void* aim_stub(std::size_t stub, void* function, Work work) {
  targets[stub].function = function == nullptr ? reinterpret_cast<void*>(missing_function) : function;
  targets[stub].work = work;
  first_spare = stub + 1;
  return gpuseat_stubs[stub];
}

void* spare_stub(void* function, Work work) {
  for (std::size_t stub = first_spare; stub < targets.size(); ++stub) {
    void* found = nullptr;
    if (!targets[stub].function.compare_exchange_strong(found, function) && found != function) continue;
    targets[stub].work = work;
    return gpuseat_stubs[stub];
  }
  // Its calls would go unseen.
  mark_unmovable();
  return function;
}

extern "C" [[gnu::used]] void* gpuseat_pass_stub(std::size_t stub) {
  const Work work = targets[stub].work;
  if (work == Work::kUnmovable) mark_unmovable();
  await_gate();
  if (work == Work::kKernel || work == Work::kGraph) pass_gate(work == Work::kGraph);
  return targets[stub].function;
}

}  // namespace gpuseat::driver
