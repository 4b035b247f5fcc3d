stretto_module(cli
  USES recipes workshop
  LINKS nlohmann_json::nlohmann_json CLI11::CLI11
  SOURCES
    command_line.cpp local_ranks.cpp
    commands/bench_cases.cpp commands/bench_costs.cpp commands/bench_count.cpp
    commands/bench_custom.cpp commands/bench_inputs.cpp commands/bench_ops.cpp
    commands/bench_step.cpp commands/bench_subject.cpp
    commands/bench_workload.cpp commands/data_convert.cpp commands/data_inspect.cpp
    commands/data_tokenize.cpp commands/data_choice.cpp commands/data_facts.cpp
    commands/finetune.cpp commands/finetune_language.cpp commands/prediction_output.cpp
    commands/generate.cpp commands/json_lines.cpp commands/list.cpp commands/predict.cpp
    commands/same_recipe.cpp commands/scoring_recipe.cpp
    commands/signals.cpp commands/train.cpp
    report/chart.cpp report/page.cpp report/review.cpp report/review_section.cpp
    report/run_history.cpp report/summary.cpp)
