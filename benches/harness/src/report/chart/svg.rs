//! The few shapes that the charts are made of.

/// A chart has a background of its own, so that it reads on any page, whichever theme it takes.
const STYLE: &str = "\
text{font:12px system-ui,'DejaVu Sans',sans-serif;fill:#1f2328}\
.page{fill:#fff}.rule{stroke:#d8dee4;fill:none}.faint{fill:#59636e}\
.title{font-size:16px;font-weight:600}.strong{font-weight:600}.small{font-size:11px}\
.middle{text-anchor:middle}.end{text-anchor:end}\
@media(prefers-color-scheme:dark){\
text{fill:#e6edf3}.page{fill:#161b22}.rule{stroke:#3d444d}.faint{fill:#9198a1}}\
.dark{fill:#1f2328}.light{fill:#fff}";

pub const MARGIN: f64 = 20.0;

pub type Point = (f64, f64);

pub struct Svg(String);

impl Svg {
    pub fn new((width, height): Point, title: &str, subtitle: &str) -> Self {
        let mut svg = Self(format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
             viewBox='0 0 {width} {height}' role='img'>\n\
             <title>{}</title>\n<style>{STYLE}</style>\n\
             <rect class='page' width='{width}' height='{height}' rx='8'/>\n",
            escape(title)
        ));
        svg.text((MARGIN, 26.0), "title", title);
        svg.text((MARGIN, 48.0), "faint", subtitle);
        svg
    }

    /// Writes `text` with its middle at the height `y`.
    pub fn text(&mut self, (x, y): Point, class: &str, text: &str) {
        let (y, text) = (y + 4.0, escape(text));
        self.0 += &format!("<text x='{x:.0}' y='{y:.0}' class='{class}'>{text}</text>\n");
    }

    pub fn tile(&mut self, (x, y): Point, (width, height): Point, colour: &str) {
        self.0 += &format!(
            "<rect x='{x:.0}' y='{y:.0}' width='{width}' height='{height}' rx='3' fill='{colour}'/>\n"
        );
    }

    pub fn rule(&mut self, from: Point, to: Point) {
        self.line(&[from, to], "class='rule'");
    }

    pub fn line(&mut self, points: &[Point], attributes: &str) {
        let points: Vec<_> = points
            .iter()
            .map(|(x, y)| format!("{x:.1},{y:.1}"))
            .collect();
        let points = points.join(" ");
        self.0 += &format!("<polyline points='{points}' fill='none' {attributes}/>\n");
    }

    pub fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
