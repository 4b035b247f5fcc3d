#include "mpi/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "core/check.h"

namespace stretto::cpu::mpi {
namespace {

constexpr const char* library_name = "libmpi.so.40";  // Of Open MPI 3, 4 and 5.

// Its components need its symbols to be global.
void* open_library() {
  if (void* library = dlopen(library_name, RTLD_LAZY | RTLD_GLOBAL)) return library;
  const std::string reason = dlerror();
  const std::string path = fmt::format("{}/{}", STRETTO_MPI_LIBRARY_DIR, library_name);
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  require<UsageError>(library != nullptr,
                      "several ranks need Open MPI, which cannot be loaded ({}); install it "
                      "(openmpi-bin), or add its directory to LD_LIBRARY_PATH",
                      reason);
  return library;
}

// A host program may link another MPI, with the same functions. One that links this has copies of
// the predefined handles, which take the place of the library's.
template <class Pointer>
Pointer find(const char* name) {
  static void* const library = open_library();
  void* address = dlsym(std::string_view(name).starts_with("MPI_") ? library : RTLD_DEFAULT, name);
  require(address != nullptr, "{} has no {}", library_name, name);
  return reinterpret_cast<Pointer>(address);
}

Api load_api() {
  Api all{};
  const auto load = []<class Pointer>(Pointer& field, const char* name) {
    field = find<Pointer>(name);
  };
  load(all.initialized, "MPI_Initialized");
  load(all.finalized, "MPI_Finalized");
  load(all.init_thread, "MPI_Init_thread");
  load(all.finalize, "MPI_Finalize");
  load(all.error_string, "MPI_Error_string");
  load(all.comm_from_handle, "MPI_Comm_f2c");
  load(all.comm_dup, "MPI_Comm_dup");
  load(all.comm_split, "MPI_Comm_split");
  load(all.comm_split_type, "MPI_Comm_split_type");
  load(all.comm_free, "MPI_Comm_free");
  load(all.comm_rank, "MPI_Comm_rank");
  load(all.comm_size, "MPI_Comm_size");
  load(all.comm_set_errhandler, "MPI_Comm_set_errhandler");
  load(all.op_create, "MPI_Op_create");
  load(all.allgather, "MPI_Allgather");
  load(all.iallreduce, "MPI_Iallreduce");
  load(all.ireduce, "MPI_Ireduce");
  load(all.ireduce_scatter_block, "MPI_Ireduce_scatter_block");
  load(all.iallgather, "MPI_Iallgather");
  load(all.ibcast, "MPI_Ibcast");
  load(all.ibarrier, "MPI_Ibarrier");
  load(all.isend, "MPI_Isend");
  load(all.irecv, "MPI_Irecv");
  load(all.cancel, "MPI_Cancel");
  load(all.request_free, "MPI_Request_free");
  load(all.test, "MPI_Test");
  load(all.world, "ompi_mpi_comm_world");
  load(all.no_ranks, "ompi_mpi_comm_null");
  load(all.no_info, "ompi_mpi_info_null");
  load(all.errors_return, "ompi_mpi_errors_return");
  return all;
}

template <class Narrow, ReduceBy Op>
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's.
void combine(void* others, void* own, int* count, MPI_Datatype* /*type*/) {
  auto* results = static_cast<Narrow*>(own);
  std::transform(results, results + *count, static_cast<const Narrow*>(others), results,
                 [](Narrow one, Narrow other) {
                   const auto a = static_cast<float>(one);
                   const auto b = static_cast<float>(other);
                   return Narrow(Op == ReduceBy::sum   ? a + b
                                 : Op == ReduceBy::min ? std::min(a, b)
                                                       : std::max(a, b));
                 });
}

using Ops = std::array<MPI_Op, 3>;

template <class Narrow>
Ops own_ops() {
  const auto created = [](MPI_User_function* function) {
    MPI_Op op = nullptr;
    check(api().op_create(function, /*commute=*/1, &op), "MPI_Op_create");
    return op;
  };
  return {created(combine<Narrow, ReduceBy::sum>), created(combine<Narrow, ReduceBy::min>),
          created(combine<Narrow, ReduceBy::max>)};
}

}  // namespace

const Api& api() {
  static const Api loaded = load_api();
  return loaded;
}

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  api().error_string(status, text.data(), &length);
  fail("{} failed: {}", call, std::string_view(text.data(), length));
}

MPI_Datatype type_for(DType dtype) {
  const auto named = find<MPI_Datatype>;
  static const std::array types{named("ompi_mpi_uint8_t"),  named("ompi_mpi_uint8_t"),
                                named("ompi_mpi_int32_t"),  named("ompi_mpi_int64_t"),
                                named("ompi_mpi_uint16_t"), named("ompi_mpi_uint16_t"),
                                named("ompi_mpi_float"),    named("ompi_mpi_double")};
  return types.at(static_cast<size_t>(dtype));
}

MPI_Op op_for(ReduceBy op, DType dtype) {
  static const Ops usual{find<MPI_Op>("ompi_mpi_op_sum"), find<MPI_Op>("ompi_mpi_op_min"),
                         find<MPI_Op>("ompi_mpi_op_max")};
  static const Ops of_float16 = own_ops<Float16>();
  static const Ops of_bfloat16 = own_ops<BFloat16>();
  const Ops& ops = dtype == DType::float16    ? of_float16
                   : dtype == DType::bfloat16 ? of_bfloat16
                                              : usual;
  return ops.at(static_cast<size_t>(op));
}

}  // namespace stretto::cpu::mpi
