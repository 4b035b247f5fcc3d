// A program that runs MPI itself, and trains two models: one on its even ranks, one on the odd.
#include <mpi.h>

#include <iostream>

#include "stretto/nn/layers.h"
#include "stretto/nn/model.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/ranks.h"
#include "stretto/trainer/trainer.h"

int main(int argc, char** argv) try {
  using namespace stretto;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm team = nullptr;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &team);

  const auto points = data::tensors(randn({64, 4}), zeros({64}, {.dtype = DType::int64}));
  Trainer trainer({.model = nn::classifier(nn::linear({4, 2})),
                   .train_dataloader = data::loader(points, {.batch_size = 4}),
                   .max_duration = rank % 2 == 0 ? "3ba" : "5ba",
                   .device = Device::cpu(),
                   .communicator = mpi_communicator(MPI_Comm_c2f(team))});
  trainer.fit();

  int64_t samples = trainer.state().timestamp.sample;
  MPI_Allreduce(MPI_IN_PLACE, &samples, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) std::cout << "the ranks have counted " << samples << " samples\n";
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
