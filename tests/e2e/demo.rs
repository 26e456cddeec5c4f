use crate::harness::on_each_backend;

#[test]
fn the_demo_is_verified_with_no_key_and_says_that_it_is_recorded() {
    on_each_backend(|world| {
        world.configure("[commands]\ntest = 'false'\n[auto_fix]\nreview = 0\n");
        let ran = world.run(&["demo", "--json"]);
        ran.verified().says("replies are recorded");
        assert_eq!(ran.json()["tests"]["passed"], 6);
        assert_eq!(ran.json()["fix_rounds"]["review"], 1);
    });
}
