#include "stretto/kernels/plugin.h"

#include "core/check.h"
#include "core/kernels/trial.h"
#include "core/text.h"
#include "plugin_file.h"
#include "workshop/custom.h"

namespace stretto::kernels {

std::list<CustomCase>& custom_cases() {
  static auto* cases = new std::list<CustomCase>;  // A plug-in in a static variable may outlive it.
  return *cases;
}

// Both delegate, so that the destructor takes back what was added before an exception.

Plugin::Plugin(void (*define)(Plugin&)) : Plugin() { define(*this); }

Plugin::Plugin(const std::filesystem::path& file) : Plugin() {
  try {
    for (const auto define : load_entries(file)) define(*this);
  } catch (const std::exception& error) {
    fail<UsageError>("cannot use the plug-in {}: {}", on_one_line(file.string()), error.what());
  }
}

Plugin::~Plugin() {
  for (const auto& [table, name, kernel] : added_) table->remove(name, kernel);
  custom_cases().remove_if([this](const CustomCase& custom) { return custom.owner == this; });
}

void Plugin::add_case(OpCase op) {
  require<UsageError>(!op.expression.empty() && op.run != nullptr,
                      "a case needs an expression, and a function to run");
  custom_cases().push_back({this, std::move(op)});
}

Table* Plugin::table_for(DeviceType device, const std::string& name, bool can_run) {
  require<UsageError>(can_run, "the kernel {} has no function to run", in_quotes(name));
  Table* table = kernel_table(device);
  if (table == nullptr)
    warn("{} is left out: this build of Stretto has no CUDA back end", in_quotes(name));
  return table;
}

void with_builtin_kernels(const std::function<void()>& work) {
  const KernelTrial ours_alone;
  work();
}

}  // namespace stretto::kernels
