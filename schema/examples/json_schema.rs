//! Prints the JSON Schema of a workflow file, which is shipped as `workflow.schema.json`.

fn main() {
    println!("{:#}", porpoise_schema::workflow::json_schema());
}
