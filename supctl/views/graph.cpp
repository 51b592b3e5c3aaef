#include "supctl/views/graph.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "supctl/views/style.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

struct EdgeKind {
    std::string_view name;
    std::string_view graphviz;
    std::string_view mermaid;
};

constexpr EdgeKind supervises{"supervises", "", "-->"};
constexpr EdgeKind linked{"link", R"( [label="link", dir=both, style=bold, constraint=false])",
                          "<== link ==>"};
constexpr EdgeKind monitoring{"monitor", R"( [label="monitor", style=dashed, constraint=false])",
                              "-. monitor .->"};

// By Tone.
constexpr std::array<std::string_view, 5> fills{"#ffffff", "#d3f0d3", "#fdeeb3", "#f8c9c4", "#e6e6e6"};

struct Edge {
    size_t from;
    size_t to;
    const EdgeKind* kind;
};

std::vector<Edge> edges_of(const Tree& tree) {
    std::unordered_map<std::string_view, size_t> index_of;
    std::vector<Edge> edges;
    for (size_t i = 0; i < tree.size(); ++i) {
        index_of[tree[i].name] = i;
        if (i > 0) edges.push_back({tree[i].parent, i, &supervises});
    }
    std::set<std::pair<size_t, size_t>> pairs;  // both ends list a link
    for (size_t i = 0; i < tree.size(); ++i) {
        for (const std::string& name : tree[i].links) {
            const auto other = index_of.find(name);
            if (other != index_of.end() && pairs.emplace(std::minmax(i, other->second)).second) {
                edges.push_back({i, other->second, &linked});
            }
        }
        for (const std::string& name : tree[i].monitors) {
            const auto other = index_of.find(name);
            if (other != index_of.end()) edges.push_back({i, other->second, &monitoring});
        }
    }
    return edges;
}

std::string graphviz_text(std::string_view text) {
    std::string escaped;
    for (const char letter : printable(text)) {
        if (letter == '"' || letter == '\\') escaped += '\\';
        escaped += letter;
        if (letter == '&') escaped += "amp;";
    }
    return escaped;
}

std::string mermaid_text(std::string_view text) {
    std::string escaped;
    for (const char letter : printable(text)) {
        const bool is_markup = std::string_view{"\"#&<>`*\\%$:;"}.find(letter) != std::string_view::npos;
        escaped += is_markup ? fmt::format("#{};", int{letter}) : std::string{letter};
    }
    return escaped;
}

std::string caption_of(const Node& node, std::string (*escape)(std::string_view),
                       std::string_view line_break) {
    std::vector<std::string> lines{escape(node.name)};
    if (!node.strategy.empty()) lines.push_back(escape(node.strategy));
    if (node.state != "running") lines.push_back(escape(node.state));
    return join(lines, line_break);
}

size_t shade_of(const Node& node) { return static_cast<size_t>(tone_of_state(node.state)); }

}  // namespace

std::string draw_graphviz(const Tree& tree) {
    std::string out =
        "digraph supd {\n"
        "    ordering=out\n"
        "    node [fontname=\"sans-serif\", style=filled]\n"
        "    edge [fontname=\"sans-serif\", fontsize=10]\n";
    for (const Node& node : tree) {
        out += fmt::format("    \"{}\" [label=\"{}\", shape={}, fillcolor=\"{}\"]\n",
                           graphviz_text(node.name), caption_of(node, graphviz_text, "\\n"),
                           node.is_supervisor ? "box" : "ellipse", fills.at(shade_of(node)));
    }
    for (const auto& [from, to, kind] : edges_of(tree)) {
        out += fmt::format("    \"{}\" -> \"{}\"{}\n", graphviz_text(tree[from].name),
                           graphviz_text(tree[to].name), kind->graphviz);
    }
    return out + "}\n";
}

// Nodes are numbered, because Mermaid has no way to quote an identifier, and `end` is a likely name.
std::string draw_mermaid(const Tree& tree) {
    std::string out = "flowchart TD\n";
    std::set<size_t> shades;
    for (size_t i = 0; i < tree.size(); ++i) {
        const std::string caption = caption_of(tree[i], mermaid_text, "<br>");
        const std::string shape =
            tree[i].is_supervisor ? fmt::format(R"(["{}"])", caption) : fmt::format(R"((["{}"]))", caption);
        out += fmt::format("    n{}{}:::shade{}\n", i, shape, shade_of(tree[i]));
        shades.insert(shade_of(tree[i]));
    }
    for (const auto& [from, to, kind] : edges_of(tree)) {
        out += fmt::format("    n{} {} n{}\n", from, kind->mermaid, to);
    }
    for (const size_t shade : shades) {
        out += fmt::format("    classDef shade{} fill:{},color:#000\n", shade, fills.at(shade));
    }
    return out;
}

std::string graph_json(const Tree& tree) {
    std::vector<std::string> nodes;
    for (const Node& node : tree) {
        nodes.push_back(fmt::format(R"({{"name":{},"type":"{}","state":{}}})", json_quote(node.name),
                                    node.is_supervisor ? "supervisor" : "worker", json_quote(node.state)));
    }
    std::vector<std::string> edges;
    for (const auto& [from, to, kind] : edges_of(tree)) {
        edges.push_back(fmt::format(R"({{"from":{},"to":{},"kind":"{}"}})", json_quote(tree[from].name),
                                    json_quote(tree[to].name), kind->name));
    }
    return fmt::format("{{\"nodes\":[{}],\"edges\":[{}]}}\n", join(nodes, ","), join(edges, ","));
}

}  // namespace supctl
