#include "supctl/views/graph.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "supctl/views/style.hpp"
#include "supd/base/json_writer.hpp"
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
constexpr EdgeKind owning{"owns", R"( [label="owns", style=dotted, constraint=false])", "-. owns .->"};
constexpr EdgeKind monitoring{"monitor", R"( [label="monitor", style=dashed, constraint=false])",
                              "-. monitor .->"};

std::string_view fill_colour(Tone tone) {
    switch (tone) {
    case Tone::good: return "#d3f0d3";
    case Tone::busy: return "#fdeeb3";
    case Tone::bad: return "#f8c9c4";
    case Tone::faint: return "#e6e6e6";
    case Tone::plain: break;
    }
    return "#ffffff";
}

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
        if (const auto owner = index_of.find(tree[i].owner); owner != index_of.end())
            edges.push_back({owner->second, i, &owning});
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
                           node.is_supervisor ? "box" : "ellipse", fill_colour(tone_of_state(node.state)));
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
    std::set<Tone> tones;
    for (size_t i = 0; i < tree.size(); ++i) {
        const std::string caption = caption_of(tree[i], mermaid_text, "<br>");
        const std::string shape =
            tree[i].is_supervisor ? fmt::format(R"(["{}"])", caption) : fmt::format(R"((["{}"]))", caption);
        const Tone tone = tone_of_state(tree[i].state);
        out += fmt::format("    n{}{}:::shade{}\n", i, shape, static_cast<int>(tone));
        tones.insert(tone);
    }
    for (const auto& [from, to, kind] : edges_of(tree)) {
        out += fmt::format("    n{} {} n{}\n", from, kind->mermaid, to);
    }
    for (const Tone tone : tones) {
        out += fmt::format("    classDef shade{} fill:{},color:#000\n", static_cast<int>(tone),
                           fill_colour(tone));
    }
    return out;
}

std::string graph_json(const Tree& tree) {
    JsonWriter json;
    json.begin_object().key("nodes").begin_array();
    for (const Node& node : tree) {
        json.begin_object().field("name", node.name).field("type", node.type()).field("state", node.state);
        if (!node.owner.empty()) json.field("owner", node.owner);
        json.end_object();
    }
    json.end_array().key("edges").begin_array();
    for (const auto& [from, to, kind] : edges_of(tree)) {
        json.begin_object()
            .field("from", tree[from].name)
            .field("to", tree[to].name)
            .field("kind", kind->name);
        json.end_object();
    }
    return json.end_array().end_object().take() + '\n';
}

}  // namespace supctl
