#pragma once

#include <stretto/kernels/check.h>
#include <stretto/stretto.h>

#include <iostream>
#include <thread>

// What the manual's fragments take for granted.
using namespace stretto;

extern nn::ModelPtr model;
extern optim::OptimizerPtr optimizer;
extern data::LoaderPtr loader;
extern data::LoaderPtr hard;
extern Trainer trainer;
extern recipes::Registry registry;
extern std::string file_content;
extern void* my_cuda_stream;
extern void* my_device_pointer;
