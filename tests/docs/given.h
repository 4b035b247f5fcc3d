#pragma once

#include <stretto/kernels/check.h>
#include <stretto/stretto.h>

#include <iostream>
#include <thread>

// What the manual's fragments take for granted. They are linked, and never run.
using namespace stretto;

inline nn::ModelPtr model;
inline optim::OptimizerPtr optimizer;
inline data::LoaderPtr loader;
inline data::LoaderPtr hard;
inline Trainer trainer({});
inline recipes::Registry registry;
inline std::string file_content;
inline void* my_cuda_stream;
inline void* my_device_pointer;
