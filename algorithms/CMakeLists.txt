stretto_module(algorithms
  USES trainer
  SOURCES
    alibi.cpp augmix.cpp batch_norm_refresh.cpp blurpool.cpp
    channels_last.cpp colout.cpp cutmix.cpp cutout.cpp draws.cpp
    ema.cpp factorize.cpp fused_layernorm.cpp gated_linear_units.cpp ghost_batchnorm.cpp
    gradient_clipping.cpp gyro_dropout.cpp label_smoothing.cpp layer_freezing.cpp
    low_precision_groupnorm.cpp low_precision_layernorm.cpp mixing.cpp mixup.cpp no_op_model.cpp
    progressive_resizing.cpp randaugment.cpp sam.cpp scale_schedule.cpp selective_backprop.cpp
    seq_length_warmup.cpp squeeze_excite.cpp stochastic_depth.cpp surgeries.cpp swa.cpp
    test_time_augmentation.cpp weight_standardization.cpp whitening.cpp photo/operations.cpp
    photo/random_operation.cpp dpo.cpp logit_cap.cpp lora.cpp qk_norm.cpp squared_relu.cpp
    zeroed_projections.cpp)
# A fused multiply-add would round otherwise than PIL does.
set_source_files_properties(src/photo/operations.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
